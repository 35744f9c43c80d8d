-- `described('a_table')` gives the distinct system and code of that table's rows, whole or cut, each with a
-- description or null. No code borrows the detail of one below it. It reads `source_descriptions`,
-- `icd_descriptions`, `icd_headings` and `class_examples`.
-- Pass all of a source's codes, and filter afterwards: together they tell which ICD-10 the source uses.
CREATE MACRO described(codes) AS TABLE
WITH asked AS (SELECT DISTINCT system, code FROM query_table(codes)),
icd_names AS (SELECT *, false AS is_who FROM icd_descriptions UNION ALL BY NAME FROM icd_headings),
-- E110 is a coma to the WHO, and hyperosmolarity in ICD-10-CM. The edition that lists more of the codes is used.
edition AS (
    SELECT count(*) FILTER (is_who) >= count(*) FILTER (NOT is_who) AS uses_who
    FROM icd_names SEMI JOIN asked USING (system, code)
    WHERE system = 'ICD10'
),
names AS (
    SELECT system, code, description, 1 AS rank FROM source_descriptions WHERE description IS NOT NULL
    UNION ALL
    SELECT system, code, description, 2 FROM icd_names, edition WHERE system = 'ICD9' OR is_who = uses_who
    UNION ALL
    SELECT 'ATC', code, CASE
        WHEN len(code) < 7 THEN 'The drug class of ' || examples
        -- One code may stand for many mixtures, of which the table knows a few.
        WHEN contains(examples, '+') THEN 'A combination such as ' || examples
        WHEN contains(examples, ',') THEN 'A drug such as ' || examples
        ELSE upper(examples[1]) || examples[2:]
    END, 2
    FROM class_examples
),
-- A code, and where the start of a code is its category, each such start. Sweden's 428A is under 428.
stems AS (
    SELECT system, code, code AS stem FROM asked
    UNION ALL
    SELECT system, code, left(code, unnest(range(3, len(code))))
    FROM asked
    WHERE regexp_full_match(system, 'ICD\d+|ATC')
),
named AS (
    SELECT system, stems.code, arg_min(
        description || CASE WHEN stem = stems.code THEN '' ELSE ' (under ' || stem || ')' END,
        (-len(stem), rank, description)
    ) AS description
    FROM (SELECT * RENAME (code AS stem) FROM names) JOIN stems USING (system, stem)
    GROUP BY ALL
),
-- A cut procedure code has no name, so it gets the words that all the codes below it share.
below AS (
    SELECT system, code, list(regexp_extract_all(description, '[^ ,]+') ORDER BY len(description), description) AS texts
    FROM (
        SELECT system, left(code, unnest(range(2, len(code)))) AS code, description
        FROM source_descriptions
        WHERE system IN ('ICD10PCS', 'ICD9PROC') AND description IS NOT NULL
    )
    SEMI JOIN asked USING (system, code)
    GROUP BY ALL
),
shared AS (
    SELECT system, code, list_reduce(texts, lambda common, words: list_intersect(common, words)) AS common,
        array_to_string([CASE WHEN word IN common THEN word ELSE '...' END FOR word IN texts[1]], ' ') AS text
    FROM below
)
SELECT system, code, coalesce(
    named.description, CASE WHEN len(common) > 1 THEN regexp_replace(text, '(\.\.\. )+\.\.\.', '...', 'g') END
) AS description
FROM asked
LEFT JOIN named USING (system, code)
LEFT JOIN shared USING (system, code)
