-- One row per patient: the first rule that excludes them, if any, and their label.
-- Only the last two rules look past the index date, and only at follow-up and the outcome.
CREATE TABLE candidates AS
WITH signalled AS (
    SELECT patient, bool_or(is_outcome) AS is_prevalent, bool_or(excludes) AS is_excluded,
        bool_or(bars_control) AS is_treated
    FROM signs JOIN index_dates USING (patient)
    WHERE known <= index_date AND (cancelled IS NULL OR cancelled > index_date)
    GROUP BY patient
),
lengths AS (
    SELECT patient, count(*) AS length, max(visit) + 1 AS target_visit FROM filled_visits GROUP BY patient
),
labelled AS (FROM endpoints WHERE NOT getvariable('is_scoring'))
SELECT patient, patient_id, split, visits,
    CASE event_kind WHEN 'outcome' THEN 1 WHEN 'death' THEN 0 WHEN 'event_free' THEN 0 END::TINYINT AS label,
    target_visit, follow_up.index_date + event_days::INTEGER AS target_date,
    follow_up.index_date AS known_by, length,
    CASE WHEN NOT getvariable('indexes_on_last_record') THEN follow_up.index_date END AS index_date,
    event_days::INTEGER AS event_days, event_kind,
    floor(age_on(known_by, if_known(birth_date, birth_known, known_by))) AS age,
    CASE
        WHEN known_by IS NULL THEN 'no_index_date'
        WHEN death_date <= known_by THEN 'dead'
        WHEN NOT is_observed THEN 'not_observed'
        WHEN coalesce(age < getvariable('min_age')::INTEGER, getvariable('min_age') IS NOT NULL)
            OR coalesce(age > getvariable('max_age')::INTEGER, getvariable('max_age') IS NOT NULL)
                THEN 'age_limits'
        WHEN visits < getvariable('min_visits') THEN 'too_few_visits'
        WHEN observed_from > known_by - to_months(getvariable('washout_months')) THEN 'washout'
        WHEN is_prevalent THEN 'prevalent'
        WHEN is_excluded THEN 'exclusion_code'
        WHEN is_treated THEN 'treated_control'
        WHEN length IS NULL THEN 'no_history'
        WHEN observed_until < known_by AND NOT getvariable('is_scoring') THEN 'no_follow_up'
        WHEN event_kind = 'outcome' AND getvariable('gap_days') > 0 AND event_days <= getvariable('gap_days')
            THEN 'outcome_in_gap'
    END AS rule
FROM patients
JOIN splits USING (patient)
JOIN visit_counts USING (patient)
LEFT JOIN follow_up USING (patient)
LEFT JOIN signalled USING (patient)
LEFT JOIN lengths USING (patient)
LEFT JOIN labelled USING (patient)
