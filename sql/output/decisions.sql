-- One row per patient in the source, with the rule that excluded them.
SELECT patient_id, split, coalesce(rule, 'included') AS rule, visits, label,
    coalesce(histories.index_date, decided.index_date) AS index_date,
    coalesce(cuts.target_date, CASE WHEN label = 1 THEN decided.target_date END) AS target_date
FROM all_candidates AS decided
SEMI JOIN patients USING (patient)
LEFT JOIN histories USING (patient)
LEFT JOIN cuts USING (patient)
ORDER BY patient_id
