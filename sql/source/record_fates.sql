-- One row per input and fate of its records with a readable code. A null reason means kept.
SELECT input, dropped, coalesce(dropped LIKE 'names an admission%', false) AS fault, sum(rows)
FROM all_record_counts
GROUP BY ALL
