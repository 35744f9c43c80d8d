-- One row: the tokens in both files, against the vocabulary and the task's lists.
WITH counted AS (
    SELECT *, false AS is_history FROM trajectories_uses UNION ALL SELECT *, true FROM labelled_uses
),
tokens AS (
    SELECT
        *,
        EXISTS (FROM vocabulary_file AS vocabulary WHERE vocabulary.code = counted.code) AS is_known,
        EXISTS (
            FROM unnest($outcome_prefixes::VARCHAR[][]) AS _(ends)
            WHERE code >= ends[1] AND left(code, len(ends[2])) <= ends[2] AND len(code) >= len(ends[2])
        ) AS is_outcome,
        EXISTS (
            FROM unnest($removed_prefixes::VARCHAR[][]) AS _(ends)
            WHERE code >= ends[1] AND left(code, len(ends[2])) <= ends[2] AND len(code) >= len(ends[2])
        ) AS is_removed
    FROM counted
)
SELECT
    [sum(if(is_known, 0, uses)), sum(uses)] AS tokens_outside_vocabulary,
    [sum(unsorted), sum(uses)] AS tokens_out_of_order,
    [
        sum(if(is_outcome, uses, 0)) FILTER (is_history AND len($outcome_prefixes::VARCHAR[][]) > 0),
        sum(uses) FILTER (is_history AND len($outcome_prefixes::VARCHAR[][]) > 0)
    ] AS outcome_tokens_in_history,
    [
        sum(if(is_removed, uses, 0)) FILTER (is_history AND len($removed_prefixes::VARCHAR[][]) > 0),
        sum(uses) FILTER (is_history AND len($removed_prefixes::VARCHAR[][]) > 0)
    ] AS removed_tokens_in_history,
    (SELECT [count(*) - count(DISTINCT code), count(*)] FROM vocabulary_file) AS repeated_vocabulary,
    -- A cohort of new patients borrows its vocabulary, and all its patients are in the test split.
    (
        SELECT [
            count(*) FILTER (
                code IN (SELECT code FROM counted GROUP BY code HAVING sum(test_uses) > 0 AND sum(other_uses) = 0)
            ),
            count(*)
        ]
        FROM vocabulary_file
        WHERE NOT $is_like_another
    ) AS vocabulary_from_test_patients
FROM tokens
