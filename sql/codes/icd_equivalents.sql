-- One row per standard concept that a record falls under, and ICD code that says no more than the concept does.
-- "Maps to" often leads uphill: I51.89 (other ill-defined heart diseases) and I51.9 (heart disease, unspecified)
-- both map to Heart disease, which is only the second. Of the codes that map to a concept alone, it gets:
--   1. those with its name, or else
--   2. those that are "unspecified", or else
--   3. as much of each code as most codes at or below the concept share, if that is at least a category.
CREATE MACRO telling_words(name) AS list_sort(list_distinct([
    word FOR word IN regexp_extract_all(replace(lower(name), '''s', ''), '[a-z0-9]+')
    IF word NOT IN ('unspecified', 'nos', 'not', 'otherwise', 'specified', 'site', 'of', 'the')
]));

CREATE TABLE icd_maps AS
SELECT concept_id, vocabulary, system, code, name, target, count(*) OVER (PARTITION BY concept_id) AS targets
FROM (SELECT DISTINCT * FROM omop_maps) JOIN (FROM omop_concepts WHERE is_mapped_icd) USING (concept_id);

CREATE TABLE icd_equivalents AS
WITH single AS (FROM icd_maps WHERE targets = 1),
judged AS MATERIALIZED (
    SELECT single.*, regexp_matches(single.name, '(?i)\b(other|elsewhere)\b') AS is_rest, CASE
        WHEN telling_words(single.name) = telling_words(standard.name) THEN 1
        WHEN regexp_matches(single.name, '(?i)^unspecified|unspecified$') AND NOT is_rest THEN 2
        ELSE 3
    END AS rank
    FROM single LEFT JOIN omop_concepts AS standard ON standard.concept_id = target
    WHERE target IN (SELECT ancestor FROM omop_lineage)
),
ranked AS (FROM judged QUALIFY rank = min(rank) OVER (PARTITION BY vocabulary, target)),
stems AS (
    SELECT vocabulary, system, target, concept_id,
        left(code, unnest(range(3, greatest(3, len(code) - coalesce(is_rest, false)::INTEGER) + 1))) AS stem
    FROM ranked
    WHERE rank = 3
),
below AS (
    SELECT vocabulary, target, code FROM single
    UNION
    SELECT vocabulary, ancestor, code
    FROM (FROM omop_ancestors WHERE ancestor IN (SELECT target FROM stems)) JOIN single ON target = descendant
),
shares AS (
    SELECT vocabulary, target, stem, count(*) / any_value(codes) AS share
    FROM (
        SELECT *, left(code, unnest(range(3, len(code) + 1))) AS stem
        FROM (SELECT *, count(*) OVER (PARTITION BY vocabulary, target) AS codes FROM below)
    )
    GROUP BY ALL
)
SELECT vocabulary, system, code, target FROM ranked WHERE rank < 3
UNION
SELECT vocabulary, system, max(stem), target
FROM shares JOIN stems USING (vocabulary, target, stem)
WHERE share > 0.5
GROUP BY vocabulary, system, target, concept_id
