-- One row per record and code list that it counts for.
CREATE VIEW criterion_records AS
SELECT listed_records.*, criterion, at_least, days_apart
FROM listed_records
JOIN criterion_concepts USING (concept)
JOIN criteria USING (criterion)
WHERE (above IS NULL OR value > above) AND (below IS NULL OR value < below) AND (units = [] OR is_among(unit, units))
    AND (cancelled IS NULL OR cancelled > known)
