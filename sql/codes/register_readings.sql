-- One row per code in a Swedish diagnosis field: its system and code, or why it has none.
-- `version` is the ICD version of the year. It decides only where the code's shape does not.
CREATE TABLE register_readings AS
WITH pieces AS (
    -- F00.1*G30.1† holds two codes. The comma in 427,09 belongs to an ICD-7 or ICD-8 code.
    SELECT entry, role, version::INTEGER AS version, piece, regexp_replace(piece, '[.,]', '', 'g') AS code
    FROM entries
    LEFT JOIN unnest(regexp_extract_all(upper(text), '\d{3},\d\d?\b|[A-Z0-9][A-Z0-9./]*')) AS found(piece)
        ON true
    WHERE notation = 'register'
),
versioned AS (
    SELECT *, CASE
        WHEN regexp_full_match(code, getvariable('swedish_icd9_shape')) AND code[1] != 'V' THEN 'ICD9'
        WHEN regexp_full_match(code, getvariable('numeric_icd_shape')) THEN
            'ICD' || least(version, CASE WHEN piece LIKE '%,%' THEN 8 ELSE 9 END)
        -- E872 is an external cause in ICD-9, and acidosis in ICD-10.
        WHEN regexp_full_match(code, '(E[89]|V)\d\d[0-9A-X]{0,2}') AND version < 10 THEN 'ICD' || version
        WHEN regexp_full_match(code, getvariable('swedish_icd10_shape')) THEN 'ICD10'
    END AS system
    FROM pieces
)
SELECT entry, system, code, CASE
    WHEN code IS NULL OR code IN ('NA', 'NULL') THEN 'no_code'
    WHEN code = 'BLANKED' THEN 'redacted'
    WHEN role != 'cause_of_death' AND NOT getvariable('external_causes')
        AND (system = 'ICD10' AND code[1] IN ('V', 'W', 'X', 'Y') OR system != 'ICD10' AND code[1] = 'E')
        THEN 'external_cause'
    WHEN system IS NOT NULL THEN NULL
    WHEN regexp_full_match(code, getvariable('atc_subgroup_shape')) THEN 'drug_as_diagnosis'
    WHEN regexp_full_match(code, '[A-Z]{3}\d\d|[A-Z]{2}\d{3}|\d{6,}|\d{4}/\d')
        THEN 'morphology_or_operation'
    ELSE 'bad_code'
END AS dropped
FROM versioned
