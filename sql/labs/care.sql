-- One row per stay with results, each as the concept of its bin. They join the source's other care,
-- placed at admission and known from discharge.
CREATE TABLE lab_care AS
WITH ranges AS (
    SELECT item, unit, concept, coalesce(lowest, '-inf') AS lowest,
        lead(lowest, 1, 'inf') OVER (PARTITION BY item, unit ORDER BY bin) AS below
    FROM lab_edges JOIN lab_concepts USING (item, bin)
),
binned AS (
    SELECT stay, list(coalesce(ranges.concept, unbinned.concept)) AS concepts
    FROM results
    JOIN (FROM lab_concepts WHERE bin IS NULL) AS unbinned USING (item)
    LEFT JOIN ranges ON ranges.item = results.item AND ranges.unit = results.unit
        AND value >= lowest AND value < below
    GROUP BY stay
)
SELECT patient, true AS gives_tokens, stay, admitted::DATE AS day, ends::DATE AS known, concepts
FROM binned JOIN stays USING (stay);

ALTER VIEW care RENAME TO coded_care;
CREATE VIEW care AS FROM coded_care UNION ALL BY NAME FROM lab_care
