-- One row per register and year.
SELECT getvariable('registers')[input + 1] AS register, year(day) AS year, sum(rows) AS rows
FROM all_record_counts
WHERE dropped IS NULL
GROUP BY ALL
ORDER BY ALL
