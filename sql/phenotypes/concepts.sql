-- `listed_concepts` has one row per listed code and concept that it matches, and `criterion_concepts` one per
-- code list and concept that counts for it. Lists match full, original codes, unless they say `on_tokens`.
CREATE TABLE listed_concepts AS
WITH spellings AS (
    SELECT concept, system, upper(code) AS code, false AS is_alias, false AS on_tokens FROM concepts
    UNION ALL SELECT concept, system, upper(code), true, false FROM aliases
    UNION ALL SELECT concept, token_system, token_code, false, true FROM mapped_codes
),
listed AS (FROM listed_codes JOIN criteria USING (criterion)),
stems AS (
    SELECT *, left(code, length) AS stem
    FROM spellings
    JOIN (SELECT DISTINCT system, on_tokens, len(low) AS length FROM listed) USING (system, on_tokens)
)
SELECT entry, concept, code, is_alias
FROM stems JOIN (SELECT *, low AS stem FROM listed WHERE low = high) USING (system, on_tokens, stem)
WHERE code = low OR NOT is_serial
UNION
SELECT entry, concept, code, is_alias
FROM spellings JOIN (FROM listed WHERE low != high) USING (system, on_tokens)
WHERE code >= low AND left(code, len(high)) <= high OR code = low || '-' || high
UNION
-- Metformin is in A10BD07. A drug known only as A10BD may hold it, which is enough to be removed.
SELECT entry, concept, ingredient, true
FROM (SELECT *, 'ATC' AS system FROM coded_ingredients) JOIN (FROM listed WHERE finds_ingredients) USING (system)
WHERE ingredient >= low AND left(ingredient, len(high)) <= high AND (is_certain OR takes_shorter_codes)
UNION
-- A drug known only as C01E may be the listed C01EB17, so it is removed too.
SELECT entry, concept, code, is_alias
FROM spellings JOIN (FROM listed WHERE takes_shorter_codes) USING (system, on_tokens)
WHERE starts_with(low, code) AND NOT is_alias
UNION
-- So is a drug with no class at all.
SELECT entry, concept, code, false
FROM (FROM concepts WHERE role = 'drug' AND system != 'ATC'), (FROM listed WHERE takes_shorter_codes);

CREATE TABLE criterion_concepts AS
WITH matched AS (FROM listed_concepts JOIN listed_codes USING (entry))
SELECT DISTINCT criterion, concept
FROM (FROM matched WHERE NOT is_excepted) AS wanted
JOIN criteria USING (criterion)
JOIN (SELECT DISTINCT concept, role FROM concepts) USING (concept)
WHERE list_contains(roles, role) AND NOT EXISTS (
    -- Of two diagnoses in one cell, one can be excepted and the other count.
    FROM matched AS excepted
    WHERE excepted.is_excepted AND excepted.criterion = wanted.criterion AND excepted.concept = wanted.concept
        AND (excepted.code = wanted.code OR excepted.is_alias OR wanted.is_alias)
)
