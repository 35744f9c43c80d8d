-- One row per input and fate of its records with a readable code. A null reason means kept.
SELECT input, dropped,
    coalesce(dropped IN ('unknown_admission', 'before_birth'), false) AS fault,
    sum(rows)
FROM all_record_counts
GROUP BY ALL
