-- One row per code list with a limit and unit that its values come in. It adds up over shards.
CREATE TABLE value_units AS
SELECT criterion, unit, is_among(unit, units) AS is_named, results
FROM (SELECT concept, unit, count(*) AS results FROM listed_records WHERE value IS NOT NULL GROUP BY ALL)
JOIN criterion_concepts USING (concept)
JOIN criteria USING (criterion)
WHERE coalesce(above, below) IS NOT NULL
