-- One row per dropped token, with the patients who were counted for it.
CREATE TABLE rare_token_patients AS
SELECT token, count(*) AS patients FROM dropped_tokens SEMI JOIN counted_patients USING (patient) GROUP BY token
