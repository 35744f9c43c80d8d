-- One row per code that the map in use does not hold.
SELECT code, sum(rows) AS rows, sum(patients) AS patients
FROM all_unmapped_codes
GROUP BY code
ORDER BY rows DESC, code
