-- `part_records` has one row per group of records in a used part, and `part_meanings` says what their concepts give.
-- The part's tokens are listed from these. Its two flags come from the full codes, for the checks that stop a build.
CREATE VIEW part_records AS
WITH used_visits AS (FROM visits SEMI JOIN used_parts USING (visit))
SELECT part, concepts
FROM part_keys_in('used_visits') AS records
JOIN used_parts AS used ON used.visit = records.visit AND used.known = records.known
    AND used.known_at IS NOT DISTINCT FROM records.known_at AND used.cancelled IS NOT DISTINCT FROM records.cancelled;

CREATE VIEW part_meanings AS
SELECT concept, CASE WHEN is_kept THEN token END AS token, is_outcome AS has_outcome_code, is_removed AS has_removed_drug
FROM concept_tokens
SEMI JOIN task_concepts USING (concept)
JOIN token_totals USING (token)
LEFT JOIN concept_flags USING (concept)
