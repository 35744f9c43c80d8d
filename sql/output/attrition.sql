-- One row per rule and label, with its patients. A null rule means included.
SELECT rule, label, count(*) FROM all_candidates GROUP BY ALL
