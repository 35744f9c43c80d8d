-- `concept_tokens` has one row per concept and token, and `tokens` numbers the tokens alphabetically.
-- Codes are mapped, then cut to four characters. A code with no map keeps its own system.
-- Causes of death and confirmed cases give no tokens.
CREATE TABLE mapped_codes AS
SELECT concept, role, rows, system, code, target IS NOT NULL AS is_mapped,
    coalesce(target_system, system) AS token_system,
    CASE WHEN regexp_full_match(system, 'ICD\d+|ATC') OR role = 'procedure' AND system = 'ICD10PCS'
        THEN left(coalesce(target, code), 4) ELSE code END AS token_code,
    token_system || '/' || token_code AS name,
    role NOT IN ('cause_of_death', 'confirmed') AS gives_token,
    role = 'lab' AND code LIKE '%/UNBINNED' AS is_unbinned
FROM concepts
LEFT JOIN code_map USING (system, code);

CREATE TABLE tokens AS
SELECT *, row_number() OVER (ORDER BY name)::INTEGER AS token
FROM (SELECT DISTINCT name, token_system, token_code, is_unbinned FROM mapped_codes WHERE gives_token);

CREATE TABLE concept_tokens AS
SELECT DISTINCT concept, token
FROM mapped_codes
JOIN tokens USING (name)
WHERE gives_token;

-- Indexed by concept.
SET VARIABLE tokens_of = (
    SELECT list(tokens ORDER BY concept)
    FROM (
        SELECT concept, coalesce(list(DISTINCT token) FILTER (token IS NOT NULL), []) AS tokens
        FROM concepts LEFT JOIN concept_tokens USING (concept)
        GROUP BY concept
    )
);

-- A token stands once in a visit.
CREATE MACRO tokens_in(concepts) AS
    list_sort(list_distinct(flatten(list_select(getvariable('tokens_of'), concepts))))
