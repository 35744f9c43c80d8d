-- `known_parts` is the cut: one row per sample and part of its history.
CREATE MACRO known_parts(parts, moments) AS TABLE
SELECT sample, visit, part, is_whole, known, known_at
FROM query_table(parts) JOIN query_table(moments) USING (timeline)
WHERE is_known(known, known_at, cancelled, known_by, cut)
