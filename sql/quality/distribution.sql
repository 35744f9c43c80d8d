-- One row per label and bin of one measure. Bins count from 1, and the first and last are open-ended.
-- Each patient counts once, so that a bar large enough to show never comes from a single person.
WITH measured AS (
    SELECT
        label,
        CASE $measure
            WHEN 'visits' THEN visits
            WHEN 'codes_per_visit' THEN codes / nullif(visits, 0)
            WHEN 'gap_days' THEN gap_days
            WHEN 'age' THEN age
        END AS value
    FROM described_patients
)
SELECT label, coalesce(edges.bin, 0) + 1 AS bin, count(*) AS patients
FROM (SELECT label, floor(value) AS value FROM measured WHERE value IS NOT NULL) AS whole
ASOF LEFT JOIN (FROM unnest($edges) WITH ORDINALITY AS _(edge, bin)) AS edges ON whole.value >= edges.edge
GROUP BY ALL
