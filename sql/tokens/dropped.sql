-- One row per patient and token of theirs that is not in the vocabulary, with its first and last visit.
CREATE TABLE dropped_tokens AS
SELECT timeline AS patient, token, min(first_day) AS first_day, max(first_day) AS last_day
FROM (SELECT visit, unnest(tokens) AS token FROM visit_tokens)
SEMI JOIN (FROM token_totals WHERE NOT is_kept) USING (token)
JOIN record_visits USING (visit)
GROUP BY ALL
