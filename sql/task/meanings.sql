-- One row per concept, with what it means to the task. Lists match the start of the full, original code.
CREATE TABLE meanings AS
WITH hits AS (
    SELECT concept, list, starts_with(compared, prefix) AS is_certain
    FROM (
        SELECT concept, list, prefix,
            CASE WHEN list = 'outcome' AND getvariable('on_tokens')
                THEN name ELSE system || '/' || code END AS compared
        FROM mapped_codes, listed_codes
    )
    -- A drug known only as C01E may be the listed C01EB17, so it is removed too.
    WHERE starts_with(compared, prefix) OR list = 'removed' AND starts_with(prefix, compared)
),
flagged AS (
    SELECT concept, role,
        string_agg(DISTINCT system || '/' || code, ' ' ORDER BY system || '/' || code) AS codes,
        concept IN (SELECT concept FROM hits WHERE list = 'outcome') AS has_outcome_code,
        concept IN (SELECT concept FROM hits WHERE list = 'exclusion') AS has_exclusion_code,
        concept IN (SELECT concept FROM hits WHERE list = 'removed') AS is_removed,
        concept IN (SELECT concept FROM hits WHERE list = 'never_control') AS bars_control
    FROM concepts
    GROUP BY concept, role
)
SELECT concept, role, codes, has_outcome_code, is_removed, bars_control,
    (has_outcome_code OR role = 'confirmed') AND role IN getvariable('outcome_sources') AS is_outcome,
    -- An outcome diagnosis that the task does not count, such as a secondary one, still shows the disease.
    (has_exclusion_code OR has_outcome_code AND NOT is_outcome) AND role != 'cause_of_death' AS excludes
FROM flagged;

-- Indexed by concept.
SET VARIABLE is_removed = (SELECT list(is_removed ORDER BY concept) FROM meanings);
SET VARIABLE has_outcome_code = (SELECT list(has_outcome_code ORDER BY concept) FROM meanings)
