-- One row per patient in the task, with the visits before the target and the tokens known by then.
-- Without a fixed index date, it is the end of the last visit, or the discharge that completes the history.
CREATE TABLE histories AS
WITH history_visits AS (
    SELECT patient, visit, first_day, last_day, length, list_sort(list(token)) AS tokens, max(known) AS known,
        count_if(has_outcome_code) AS outcome_codes, count_if(is_removed) AS removed_drugs
    FROM cuts
    JOIN visits USING (patient)
    JOIN visit_tokens USING (visit)
    WHERE visit < target_visit AND known <= known_by
    GROUP BY patient, visit, first_day, last_day, length
    QUALIFY row_number() OVER (PARTITION BY patient ORDER BY visit DESC) <= length
)
SELECT patient, list(first_day ORDER BY visit) AS visit_dates, list(tokens ORDER BY visit) AS visit_tokens,
    coalesce(any_value(index_date), max(greatest(last_day, known))) AS index_date, max(known) AS known,
    sum(outcome_codes) AS outcome_codes, sum(removed_drugs) AS removed_drugs
FROM history_visits
JOIN (SELECT patient, index_date FROM candidates) USING (patient)
GROUP BY patient;

CREATE TABLE task_measurements AS
SELECT 'outcome_codes_in_history' AS name, count_if(outcome_codes > 0) AS numerator, count(*) AS denominator FROM histories
UNION ALL SELECT 'removed_drugs_in_history', count_if(removed_drugs > 0), count(*) FROM histories
UNION ALL SELECT 'codes_known_after_index', count_if(known > index_date), count(*) FROM histories
