-- One row per token, counted among non-test patients. Sparse ones are dropped.
CREATE TABLE token_totals AS
SELECT token, name, token_system, token_code,
    coalesce(sum(count), 0)::BIGINT AS count, coalesce(sum(patients), 0)::BIGINT AS patients,
    CASE WHEN getvariable('is_scoring') THEN name IN (SELECT code FROM trained_vocabulary)
        ELSE coalesce(sum(count), 0) >= getvariable('min_code_count') END AS is_kept
FROM tokens
LEFT JOIN all_token_counts USING (token)
GROUP BY token, name, token_system, token_code;

-- Indexed by token.
SET VARIABLE is_in_vocabulary = (SELECT list(is_kept ORDER BY token) FROM token_totals)
