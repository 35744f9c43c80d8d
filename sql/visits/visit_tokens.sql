-- One row per visit and token in the vocabulary, with the first day on which it was known.
-- The flags come from the full codes, for the checks on the finished histories.
CREATE TABLE visit_tokens AS
SELECT visit, token, min(known) AS known,
    bool_or(has_outcome_code) AS has_outcome_code, bool_or(is_removed) AS is_removed
FROM (SELECT visit, known, unnest(concepts) AS concept FROM visit_care)
JOIN (
    SELECT concept, token, has_outcome_code, is_removed
    FROM concept_tokens JOIN meanings USING (concept) JOIN token_totals USING (token)
    WHERE is_kept
) USING (concept)
GROUP BY visit, token;

-- One row per visit that has a token, with the first day on which it had one.
CREATE TABLE filled_visits AS
SELECT patient, visit, min(known) AS known FROM visit_tokens JOIN visits USING (visit) GROUP BY ALL;

-- One row per patient. Visits are counted before sparse tokens are dropped.
CREATE TABLE visit_counts AS
SELECT patient, coalesce(in_task.visits, record_sizes.visits, 0) AS visits
FROM patients
LEFT JOIN record_sizes USING (patient)
LEFT JOIN (
    SELECT patient, count(visit) AS visits FROM long_records LEFT JOIN visits USING (patient) GROUP BY patient
) AS in_task USING (patient)
