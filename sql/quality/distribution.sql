-- One row per label and bin of one measure. Bins count from 1, and the first and last are open-ended.
-- A null bin is all of them. Patients are counted too, so that no bar that is shown comes from a few people.
WITH measured AS (
    SELECT
        label,
        patient_id,
        CASE $measure
            WHEN 'visits' THEN visits
            WHEN 'codes_per_visit' THEN codes / nullif(visits, 0)
            WHEN 'gap_days' THEN gap_days
            WHEN 'age' THEN age
        END AS value
    FROM described_patients
)
SELECT label, bin, count(*) AS samples, count(DISTINCT patient_id) AS patients
FROM (
    SELECT label, patient_id, len([edge FOR edge IN $edges IF edge <= value]) + 1 AS bin
    FROM measured
    WHERE value IS NOT NULL
)
GROUP BY GROUPING SETS ((label, bin), (label))
