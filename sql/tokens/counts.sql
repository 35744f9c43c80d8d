-- One row per token, with the visits that hold it. Test patients never shape the vocabulary.
CREATE TABLE token_counts AS
SELECT token, count(*) AS count
FROM (
    SELECT unnest(tokens) AS token
    FROM visit_tokens
    SEMI JOIN (SELECT visit FROM record_visits SEMI JOIN counted_patients ON patient = timeline) USING (visit)
)
GROUP BY token
