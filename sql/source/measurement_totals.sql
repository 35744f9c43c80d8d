-- One row per measurement of the source that has anything to count.
SELECT name, coalesce(sum(numerator), 0) AS numerator, sum(denominator) AS denominator
FROM all_source_measurements
GROUP BY name
HAVING sum(denominator) > 0
UNION ALL
SELECT 'drugs_unmapped', coalesce(sum(rows) FILTER (unread IS NOT NULL), 0), sum(rows)
FROM entry_concepts JOIN entries USING (entry, rows)
WHERE notation = 'product' AND dropped IS DISTINCT FROM 'fluid_or_flush'
HAVING sum(rows) > 0
ORDER BY name
