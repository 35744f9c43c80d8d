-- One row per result that gives a token, dated by its visit.
CREATE VIEW results AS
SELECT visit_results.patient, input, stay, coalesce(admitted::DATE, own_day) AS day,
    coalesce(ends, latest.learned)::DATE AS known, coalesce(stays.known_at, nullif(latest.learned, known)) AS known_at,
    concept, unit_name(latest.unit) AS unit, latest.value AS value
FROM visit_results
LEFT JOIN stays USING (stay)
WHERE dropped IS NULL
