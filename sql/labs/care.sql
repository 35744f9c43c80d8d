-- One row per stay or day with results, each as the concept of its bin.
CREATE TABLE lab_care AS
WITH ranges AS (
    SELECT item_concept, unit, concept, coalesce(lowest, '-inf') AS lowest,
        lead(lowest, 1, 'inf') OVER (PARTITION BY item, unit ORDER BY bin) AS below
    FROM lab_edges JOIN lab_concepts USING (item, bin)
)
SELECT patient, stay, day, known, known_at, list(coalesce(ranges.concept, unbinned.concept)) AS concepts
FROM results
JOIN (FROM lab_concepts WHERE bin IS NULL) AS unbinned ON unbinned.item_concept = results.concept
LEFT JOIN ranges ON ranges.item_concept = results.concept AND ranges.unit = results.unit
    AND value >= lowest AND value < below
GROUP BY ALL
