-- `histories` has one row per sample in the task, and lists its visits as numbers of `contents`. That table has one
-- row per visit and state in which a sample knows it, so that samples share the work on their tokens.
CREATE TABLE divided_visits AS
SELECT sample, visit, list_sort(list(part)) AS part_list FROM member_parts WHERE NOT is_whole GROUP BY ALL;

CREATE TABLE states AS
SELECT row_number() OVER (ORDER BY visit)::INTEGER AS content, *
FROM (
    SELECT visit, part, NULL::INTEGER[] AS part_list FROM used_parts WHERE is_whole
    UNION ALL
    SELECT DISTINCT visit, NULL, part_list FROM divided_visits
);

CREATE VIEW contents AS
WITH filled AS (
    SELECT content, visit, tokens FROM part_tokens JOIN states USING (part)
    UNION ALL
    SELECT content, visit, list_sort(list_distinct(flatten(list(tokens))))
    FROM part_tokens JOIN (SELECT content, visit, unnest(part_list) AS part FROM states) USING (part)
    GROUP BY ALL
),
births AS (
    SELECT DISTINCT timeline, birth_date
    FROM (SELECT sample, timeline FROM member_moments) JOIN members USING (sample) JOIN patients USING (patient)
)
SELECT content, tokens, first_day, age_on(first_day, birth_date)::FLOAT AS age
FROM filled JOIN visits USING (visit) JOIN births USING (timeline);

CREATE TABLE histories AS
WITH known AS (
    SELECT sample, content FROM member_parts JOIN states USING (part)
    UNION ALL
    SELECT sample, content FROM divided_visits JOIN states USING (visit, part_list)
)
SELECT sample, list_sort(list(content))[-coalesce((FROM history_limit), 2147483647):] AS contents
FROM known
GROUP BY sample
