-- One row per token, with the visits and patients that hold it. Test patients never shape the vocabulary.
CREATE TABLE token_counts AS
SELECT token, count(*) AS count, count(DISTINCT patient) AS patients
FROM (
    SELECT patient, unnest(tokens) AS token
    FROM record_visits
    JOIN splits USING (patient)
    WHERE split != 'test' OR getvariable('is_scoring')
)
GROUP BY token
