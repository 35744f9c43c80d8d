-- One row per dropped token, with the patients who were counted for it.
CREATE TABLE rare_token_patients AS
SELECT token, count(DISTINCT patient) AS patients
FROM counted_tokens
JOIN (SELECT token FROM token_totals WHERE NOT is_kept) USING (token)
GROUP BY token
