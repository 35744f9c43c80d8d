-- One row per measure: its AUC alone, among non-test patients who have a label.
-- The AUC is the share of (case, control) pairs in which the case has the larger value; a tie is half.
WITH measured AS (
    UNPIVOT (
        SELECT label, visits::DOUBLE AS visits, codes::DOUBLE AS codes, round(age, 1) AS age,
            index_year::DOUBLE AS index_year
        FROM described_patients
        WHERE split <> 'test' AND label IN (0, 1)
    ) ON visits, codes, age, index_year INTO NAME measure VALUE value
),
by_value AS (
    SELECT measure, value, count(*) FILTER (label = 1) AS cases, count(*) FILTER (label = 0) AS controls
    FROM measured
    GROUP BY ALL
),
ranked AS (
    SELECT *, sum(controls) OVER (PARTITION BY measure ORDER BY value) - controls / 2 AS controls_below
    FROM by_value
)
SELECT
    measure,
    sum(cases)::BIGINT AS cases,
    sum(controls)::BIGINT AS controls,
    sum(cases * controls_below) / (sum(cases) * sum(controls)) AS auc
FROM ranked
GROUP BY measure
