-- One row per patient with an index date: what ended their follow-up first, and when.
-- Death is a competing event. On one day the outcome comes first, then death, then the horizon.
CREATE TABLE endpoints AS
WITH later_signs AS (
    -- A stay that runs over the index date counts from its discharge, and a later one from its admission.
    SELECT patient, CASE WHEN day > index_date THEN day ELSE known END AS day, is_outcome
    FROM signs JOIN index_dates USING (patient)
    WHERE known > index_date AND cancelled IS NULL AND (is_outcome OR bars_control)
),
readmissions AS (
    SELECT patient, admitted::DATE AS day
    FROM stays JOIN index_dates USING (patient)
    WHERE getvariable('readmission') AND inpatient
    QUALIFY coalesce(
        row_number() OVER (PARTITION BY patient ORDER BY stay) > getvariable('index_visit')::INTEGER,
        day > index_date
    )
),
horizons AS (
    SELECT patient, (
        index_date + to_months(getvariable('horizon_months')) + to_days(getvariable('horizon_days'))
    )::DATE AS day
    FROM index_dates
),
onsets AS (
    SELECT patient, day FROM later_signs WHERE is_outcome
    UNION ALL FROM readmissions
    UNION ALL SELECT patient, death_date FROM patients WHERE getvariable('death')
),
possible AS (
    SELECT patient, day, 1 AS precedence, 'outcome' AS kind FROM onsets
    UNION ALL SELECT patient, death_date, 2, 'death' FROM patients
    UNION ALL SELECT patient, day, 3, 'event_free' FROM horizons
    UNION ALL SELECT patient, observed_until, 4, 'censored' FROM follow_up
    -- Someone who is treated for the outcome but not diagnosed in time is no negative.
    UNION ALL SELECT patient, day, 0, 'censored' FROM later_signs ANTI JOIN (
        SELECT patient FROM onsets JOIN horizons USING (patient) JOIN follow_up USING (patient)
        WHERE onsets.day <= least(horizons.day, observed_until)
    ) USING (patient) WHERE NOT is_outcome
)
SELECT patient, arg_min(kind, (day, precedence)) AS event_kind, greatest(min(day) - index_date, 0) AS event_days
FROM possible
JOIN index_dates USING (patient)
WHERE day IS NOT NULL
GROUP BY patient, index_date
