-- One row per sample with a history, with its number of visits that keep a token.
-- A whole visit with only a date is known for good from that day, so such visits are counted as they accrue.
CREATE TABLE lengths AS
WITH sorted AS (SELECT *, is_whole AND known_at IS NULL AND cancelled IS NULL AS accrues FROM parts),
accrued AS (
    SELECT timeline, known AS known_by, count(*) OVER (PARTITION BY timeline ORDER BY known) AS visits
    FROM sorted
    WHERE accrues
),
whole AS (FROM sorted WHERE is_whole AND NOT accrues),
divided AS (FROM sorted WHERE NOT is_whole)
SELECT sample, sum(visits)::BIGINT AS length
FROM (
    SELECT sample, visits FROM long_moments ASOF JOIN accrued USING (timeline, known_by)
    UNION ALL
    SELECT sample, count(*) FROM known_parts('whole', 'long_moments') GROUP BY sample
    UNION ALL
    SELECT sample, count(DISTINCT visit) FROM known_parts('divided', 'long_moments') GROUP BY sample
)
GROUP BY sample
