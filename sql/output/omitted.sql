-- One row per patient and code that decided a label or was kept out of the history.
WITH reasons AS (
    SELECT concept, criterion, use FROM criterion_concepts JOIN clauses USING (criterion)
    WHERE use IN ('outcome', 'exclusion', 'treatment', 'removed')
),
names AS (
    SELECT concept, string_agg(DISTINCT system || '/' || code, ' ' ORDER BY system || '/' || code) AS code
    FROM concepts SEMI JOIN reasons USING (concept)
    GROUP BY concept
),
listed AS (
    SELECT patient, concept, min(day) AS first_day, max(day) AS last_day, CASE
        WHEN bool_or(use = 'outcome') THEN 'outcome'
        WHEN bool_or(use = 'exclusion') THEN 'exclusion code'
        WHEN bool_or(use = 'treatment') THEN 'treatment that bars a control'
        ELSE 'removed drug'
    END AS reason
    FROM criterion_records JOIN reasons USING (concept, criterion)
    WHERE cancelled IS NULL
    GROUP BY ALL
),
noted AS (
    SELECT patient, code, reason, first_day, last_day FROM listed JOIN names USING (concept)
    UNION ALL
    SELECT patient, name, 'not in the vocabulary', first_day, last_day FROM dropped_tokens JOIN token_totals USING (token)
),
summed AS (
    SELECT patient, code, reason, min(first_day) AS first_date, max(last_day) AS last_date FROM noted GROUP BY ALL
)
SELECT patient_id, summed.* EXCLUDE (patient)
FROM summed
JOIN patients USING (patient)
ORDER BY ALL
