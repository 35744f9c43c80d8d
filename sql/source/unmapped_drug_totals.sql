-- One row per name of a drug that got no class.
SELECT name, sum(rows) AS rows, sum(patients) AS patients
FROM all_unmapped_drugs
GROUP BY name
ORDER BY rows DESC, name
