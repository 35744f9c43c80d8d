-- One row per patient in the task, with the visits before the target and the tokens known by then.
-- Without a fixed index date, it is the end of the last visit, or the discharge that completes the history.
CREATE TABLE histories AS
WITH known_visits AS (
    SELECT patient, visit, first_day, last_day, length, flatten(list(concepts)) AS concepts, max(known) AS known
    FROM visit_codes
    JOIN visits USING (visit)
    JOIN cuts USING (patient)
    WHERE visit < target_visit AND known <= known_by
    GROUP BY patient, visit, first_day, last_day, length
    QUALIFY row_number() OVER (PARTITION BY patient ORDER BY visit DESC) <= length
),
history_visits AS (
    -- The two flags come from the full codes, for the checks that can stop the build.
    SELECT patient, visit, first_day, last_day, known, in_vocabulary(tokens_in(concepts)) AS tokens,
        list_contains(list_select(getvariable('has_outcome_code'), concepts), true) AS has_outcome_code,
        list_contains(list_select(getvariable('is_removed'), concepts), true) AS has_removed_drug
    FROM known_visits
)
SELECT patient, list(first_day ORDER BY visit) AS visit_dates, list(tokens ORDER BY visit) AS visit_tokens,
    coalesce(any_value(index_date), max(greatest(last_day, known))) AS index_date, max(known) AS known,
    bool_or(has_outcome_code) AS has_outcome_code, bool_or(has_removed_drug) AS has_removed_drug
FROM history_visits
JOIN (SELECT patient, index_date FROM candidates) USING (patient)
GROUP BY patient;

CREATE TABLE task_measurements AS
SELECT 'outcome_codes_in_history' AS name, count_if(has_outcome_code) AS numerator, count(*) AS denominator
FROM histories
UNION ALL SELECT 'removed_drugs_in_history', count_if(has_removed_drug), count(*) FROM histories
UNION ALL SELECT 'codes_known_after_index', count_if(known > index_date), count(*) FROM histories
