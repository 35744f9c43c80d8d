-- One row per register and role of its codes, with its last day. A month with under a twentieth of the
-- usual number of records is passed over, so that one mistyped year does not extend the follow-up.
WITH months AS (
    SELECT getvariable('registers')[input + 1] AS register, date_trunc('month', day) AS month,
        max(day) AS last_day, sum(rows) AS rows
    FROM all_record_counts
    WHERE dropped IS NULL
    GROUP BY register, month
    QUALIFY sum(rows) >= median(sum(rows)) OVER (PARTITION BY register) / 20
),
roles AS (SELECT DISTINCT getvariable('registers')[input + 1] AS register, role FROM entry_concepts)
SELECT register, role, max(last_day) AS last_day
FROM months
JOIN roles USING (register)
GROUP BY ALL
ORDER BY ALL
