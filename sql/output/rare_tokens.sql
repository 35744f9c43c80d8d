-- One row per token that was counted and dropped.
SELECT name AS code, count, sum(patients) AS patients
FROM all_rare_token_patients
JOIN token_totals USING (token)
GROUP BY name, count
ORDER BY count DESC, name
