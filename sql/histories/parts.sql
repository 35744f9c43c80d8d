-- One row per set of a visit's records that every sample knows either whole or not at all, if it keeps a token.
-- Most visits are one part. A window is several if a sample falls in it, a stay outlasts it, or a dispensing in it
-- is returned.
CREATE TABLE parts AS
WITH long_visits AS (FROM visits SEMI JOIN long_moments USING (timeline)),
with_tokens AS (FROM kept_tokens SEMI JOIN task_concepts USING (concept)),
found AS (
    SELECT DISTINCT visit, known, known_at, cancelled
    FROM part_keys_in('long_visits'), flags_of('with_tokens')
    WHERE has_any(concepts, flags)
)
SELECT row_number() OVER ()::INTEGER AS part, timeline, found.*, parts = 1 AS is_whole
FROM found
JOIN (SELECT visit, count(*) AS parts FROM found GROUP BY visit) USING (visit)
JOIN (SELECT visit, timeline FROM visits) USING (visit)
