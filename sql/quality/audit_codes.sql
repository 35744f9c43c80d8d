-- One row per token and place, for those most correlated with the label among non-test patients.
-- A token is judged twice, since a common one may give the label away only by standing last.
WITH counted AS (
    SELECT code, false AS in_last_visit, cases, controls FROM labelled_uses
    UNION ALL
    SELECT code, true, last_visit_cases, last_visit_controls FROM labelled_uses
)
SELECT code, description, in_last_visit, cases, controls
FROM counted
JOIN (SELECT code, min(description) AS description FROM vocabulary_file GROUP BY code) USING (code)
WHERE cases + controls > $hide_up_to AND cases + controls < $cases + $controls
-- The phi coefficient, less its factors that are the same for every token.
ORDER BY
    abs(cases / $cases - controls / $controls)
        / sqrt((cases + controls)::DOUBLE * ($cases + $controls - cases - controls)) DESC,
    code,
    in_last_visit
LIMIT 100
