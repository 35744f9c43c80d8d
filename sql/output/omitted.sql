-- One row per patient and code that decided a label or was kept out of the history.
WITH noted AS (
    SELECT patient, codes AS code, day, CASE
        WHEN is_outcome THEN 'outcome' WHEN excludes THEN 'exclusion code' ELSE 'treatment that bars a control'
    END AS reason
    FROM signs
    WHERE cancelled IS NULL
    UNION ALL
    SELECT patient, codes, day, 'removed drug' FROM events JOIN meanings USING (concept)
    WHERE is_removed AND NOT bars_control AND cancelled IS NULL
    UNION ALL
    SELECT patient, name, first_day, 'not in the vocabulary'
    FROM (SELECT patient, first_day, unnest(tokens) AS token FROM record_visits)
    JOIN token_totals USING (token)
    WHERE NOT is_kept
),
summed AS (SELECT patient, code, reason, min(day) AS first_date, max(day) AS last_date FROM noted GROUP BY ALL)
SELECT patient_id, summed.* EXCLUDE (patient)
FROM summed
JOIN patients USING (patient)
ORDER BY ALL
