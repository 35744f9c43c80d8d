-- One row per line of the flow chart. A patient leaves with their last sample. It adds up over shards.
CREATE TABLE attrition_counts AS
WITH by_patient AS (
    SELECT patient, position, count(sample) AS samples,
        count_if(label = 1) AS with_outcome, count_if(label = 0) AS without_outcome
    FROM verdicts LEFT JOIN labels USING (sample)
    GROUP BY ALL
)
SELECT position, sum(samples) AS samples, count(*) AS affected, count_if(position = furthest) AS patients,
    sum(with_outcome) AS with_outcome, sum(without_outcome) AS without_outcome
FROM by_patient JOIN (SELECT patient, max(position) AS furthest FROM by_patient GROUP BY patient) USING (patient)
GROUP BY position
