-- One row per patient: the first rule that excludes them, if any, and their longest possible history.
CREATE TABLE candidates AS
WITH cut AS (
    -- A stay that ended as the target began is history. A window's codes must be known the day before.
    SELECT *, target_date - (NOT getvariable('visits_are_stays'))::INTEGER AS known_by FROM targets
),
lengths AS (
    SELECT patient, count(*) AS length
    FROM filled_visits JOIN cut USING (patient)
    WHERE visit < target_visit AND known <= known_by
    GROUP BY patient
),
signalled AS (
    SELECT patient, bool_or(bars_control) AS is_treated,
        bool_or(excludes AND (
            label = 0 AND getvariable('long_stay_days') IS NULL
            OR CASE WHEN getvariable('visits_are_stays') AND stay IS NOT NULL
                THEN stay < target_visit ELSE day < target_date END
        )) AS is_excluded
    FROM signs JOIN targets USING (patient)
    WHERE cancelled IS NULL
    GROUP BY patient
)
SELECT patient, patient_id, split, visits, label, target_visit, target_date, known_by, length,
    NULL::DATE AS index_date, NULL::INTEGER AS event_days, NULL::VARCHAR AS event_kind,
    CASE
        WHEN visits < getvariable('min_visits') THEN 'too_few_visits'
        WHEN NOT coalesce(has_possible_times, false) THEN 'impossible_last_stay'
        WHEN is_excluded THEN 'exclusion_code'
        WHEN label = 0 AND is_treated THEN 'treated_control'
        WHEN length IS NULL AND label = 1 AND getvariable('long_stay_days') IS NULL THEN 'prevalent'
        WHEN length IS NULL THEN 'no_history'
    END AS rule
FROM patients
JOIN splits USING (patient)
JOIN visit_counts USING (patient)
LEFT JOIN cut USING (patient)
LEFT JOIN lengths USING (patient)
LEFT JOIN signalled USING (patient)
