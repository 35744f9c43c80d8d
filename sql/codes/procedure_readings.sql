-- One row per code of a procedure's spelling: its system and code, or why it has none. The systems are
-- their own, so the ICD-9 procedure 4281 (an oesophageal tube) is never taken for heart failure.
CREATE TABLE procedure_readings AS
WITH written AS (SELECT entry, version, upper(text) AS text FROM entries WHERE notation = 'ICD procedure'),
billed AS (
    -- With its dot, 1.31 can only be 01.31.
    SELECT *,
        replace(regexp_replace(text, '^(\d\.)', '0\1'), '.', '') AS code,
        CASE
            WHEN version = '9' AND regexp_full_match(code, '\d{3,4}') THEN 'ICD9PROC'
            WHEN version = '10' AND regexp_full_match(code, '[0-9A-Z]{7}') THEN 'ICD10PCS'
        END AS system
    FROM written
),
operations AS (
    -- Sweden's KVÅ has five characters. Until 1996 the sixth classification of operations had four digits.
    SELECT entry, code, CASE
        WHEN regexp_full_match(code, '[A-Z]{2}[0-9A-Z]\d[0-9A-Z]') THEN 'KVA'
        WHEN regexp_full_match(code, '\d{4}') THEN 'OP6'
    END AS system
    FROM entries
    LEFT JOIN unnest(regexp_extract_all(replace(upper(text), '.', ''), '[A-Z0-9]+')) AS found(code) ON true
    WHERE notation = 'operation'
)
SELECT entry, system, code, CASE
    WHEN system IS NOT NULL THEN NULL
    WHEN text IS NULL OR text IN ('?', 'NA', '.') THEN 'no_code'
    WHEN coalesce(version, '') NOT IN ('9', '10') THEN 'other_icd_version'
    ELSE 'bad_code'
END AS dropped
FROM billed
UNION ALL
SELECT entry, system, code, CASE
    WHEN system IS NOT NULL THEN NULL
    WHEN code IS NULL OR code IN ('NA', 'NULL') THEN 'no_code'
    WHEN code = 'BLANKED' THEN 'redacted'
    WHEN regexp_full_match(code, getvariable('atc_subgroup_shape')) THEN 'drug_as_operation'
    ELSE 'bad_code'
END
FROM operations
