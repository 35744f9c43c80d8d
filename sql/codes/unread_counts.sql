-- One row per input, column and reason for which records gave no code.
SELECT entries.input, source_column, dropped,
    dropped IN ('bad_code', 'other_icd_version') AS fault, sum(entries.rows)
FROM entry_concepts
JOIN entries USING (entry)
WHERE dropped IS NOT NULL
GROUP BY ALL
ORDER BY ALL
