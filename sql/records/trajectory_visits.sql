-- One row per visit of a trajectory. A visit left with no token is dropped.
CREATE TABLE trajectory_visits AS
SELECT visit AS content, patient, first_day, age_on(first_day, born)::FLOAT AS age, kept AS tokens
FROM (
    SELECT visit, list_filter(tokens, lambda token: is_kept[token]) AS kept
    FROM visit_tokens, (SELECT list(is_kept ORDER BY token) AS is_kept FROM token_totals)
)
JOIN (SELECT visit, timeline AS patient, first_day FROM record_visits) USING (visit)
JOIN (
    SELECT patient, if_known(birth_date, birth_known, index_date) AS born FROM patients JOIN record_ends USING (patient)
) USING (patient)
WHERE len(kept) > 0
