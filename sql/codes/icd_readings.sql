-- One row per spelling of an ICD code outside the Swedish registers: its system and code, or why it has none.
CREATE TABLE icd_readings AS
WITH written AS (
    -- A spreadsheet with decimal commas writes 401.9 as 401,9.
    SELECT entry, input, notation, version, regexp_replace(upper(text), '^(\d+),(\d\d?)$', '\1.\2') AS text
    FROM entries
    WHERE notation IN ('ICD', 'ICD or free text')
),
undotted AS (
    -- Where codes are dotted, 38.9 can only be 038.9. Without dots, 389 could be 389 or 0389.
    SELECT *, CASE
        WHEN bool_or(text LIKE '%.%') OVER (PARTITION BY input) AND regexp_full_match(text, '\d\d?(\.\d*)?')
            THEN lpad(split_part(text, '.', 1), 3, '0') || split_part(text, '.', 2)
        ELSE replace(text, '.', '')
    END AS code
    FROM written
),
unpadded AS (
    -- British hospitals fill a code of three characters with X: I10X is I10. A placeholder of ICD-10-CM,
    -- as in W19XXXA, is never last, and the X of Sweden's 428X stands for 9.
    SELECT * REPLACE (
        CASE WHEN version = '9' THEN code ELSE regexp_replace(code, '^([A-Z]\d\w+?)X+$', '\1') END AS code
    )
    FROM undotted
),
shaped AS (
    SELECT *,
        -- Sweden's 428A counts only where ICD-9 is stated: in free text it could be anything.
        coalesce(version, '9') = '9' AND regexp_full_match(code, getvariable('icd9_shape'))
            OR coalesce(version = '9', false) AND regexp_full_match(code, getvariable('swedish_icd9_shape')) AS like_9,
        coalesce(version, '10') = '10' AND regexp_full_match(code, getvariable('icd10_shape')) AS like_10,
        code IN (SELECT code FROM icd_codes WHERE system = 'ICD9') AS listed_9,
        code IN (SELECT code FROM icd_codes WHERE system = 'ICD10') AS listed_10
    FROM unpadded
),
versioned AS (
    -- With no stated version, E119 is listed in ICD-10 alone, and E8809 in both.
    SELECT *, CASE
        WHEN like_9 AND (NOT like_10 OR listed_9 AND NOT listed_10) THEN 'ICD9'
        WHEN like_10 AND (NOT like_9 OR listed_10 AND NOT listed_9 OR code < 'E8' AND NOT listed_9) THEN 'ICD10'
    END AS system
    FROM shaped
)
SELECT entry, system, code, CASE
    WHEN system IS NOT NULL THEN NULL
    WHEN text IS NULL OR text IN ('?', 'NA', '.') THEN 'no_code'
    WHEN like_9 AND like_10 THEN 'either_icd_version'
    WHEN notation = 'ICD or free text' THEN 'free_text'
    WHEN version NOT IN ('9', '10') THEN 'other_icd_version'
    ELSE 'bad_code'
END AS dropped
FROM versioned
