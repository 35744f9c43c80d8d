-- Where days are visits, a result is placed by its time, unless it names a stay that is not yet over.
CREATE VIEW keyed_results AS
SELECT staged_results.* REPLACE (CASE WHEN moment::DATE <= last_day THEN stay_key END AS stay_key)
FROM staged_results LEFT JOIN stay_links USING (patient, stay_key)
