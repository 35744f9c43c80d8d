-- One row per token, counted among non-test patients. Sparse ones are dropped.
CREATE TABLE token_totals AS
SELECT token, name, token_system, token_code,
    coalesce(sum(count), 0)::BIGINT AS count,
    CASE WHEN getvariable('is_scoring') THEN name IN (SELECT code FROM trained_vocabulary)
        ELSE coalesce(sum(count), 0) >= getvariable('min_code_count') AND NOT is_unbinned END AS is_kept
FROM tokens
LEFT JOIN all_token_counts USING (token)
GROUP BY token, name, token_system, token_code, is_unbinned;

-- Indexed by token.
SET VARIABLE is_in_vocabulary = (SELECT list(is_kept ORDER BY token) FROM token_totals);

-- Indexed by concept.
SET VARIABLE has_token = list_transform(
    getvariable('tokens_of'),
    lambda tokens: list_contains(list_select(getvariable('is_in_vocabulary'), tokens), true)
);

CREATE MACRO in_vocabulary(tokens) AS list_filter(tokens, lambda token: getvariable('is_in_vocabulary')[token])
