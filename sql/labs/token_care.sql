-- One row per group of records that gives tokens.
CREATE VIEW token_care AS
SELECT * EXCLUDE (gives_tokens) FROM care WHERE gives_tokens
UNION ALL BY NAME
FROM lab_care
