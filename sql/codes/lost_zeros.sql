-- One row per input whose undotted ICD-9 codes have been stored as numbers at some time: none starts
-- with a zero, and most of those that are not listed would be, with zeros in front (389 for 0389).
WITH listed AS (SELECT code FROM icd_codes WHERE system = 'ICD9'),
numeric AS (
    SELECT DISTINCT input, source_column, text AS code
    FROM entries
    WHERE notation IN ('ICD', 'ICD or free text') AND coalesce(version, '9') = '9'
        AND regexp_full_match(text, '[\d.]{1,6}')
)
SELECT input, source_column
FROM numeric
GROUP BY ALL
HAVING NOT bool_or(code LIKE '0%' OR code LIKE '%.%')
    AND avg(('0' || code IN (FROM listed) OR '00' || code IN (FROM listed))::INTEGER)
        FILTER (code NOT IN (FROM listed)) > 0.5
UNION ALL
-- An ICD-9 procedure has three or four digits, so 66 was 0066. Then 131 may have been 0131.
SELECT input, source_column
FROM entries
WHERE notation = 'ICD procedure' AND version = '9'
GROUP BY ALL
HAVING NOT bool_or(text LIKE '0%' OR text LIKE '%.%') AND bool_or(regexp_full_match(text, '\d\d?'))
