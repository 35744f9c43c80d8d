-- One row per ATC code of a drug's spelling, or one that says why it has none.
CREATE TABLE drug_readings AS
WITH written AS (
    SELECT entry, regexp_replace(upper(text), '[\s.\x00]', '', 'g') AS code FROM entries WHERE notation = 'ATC'
)
SELECT entry, 'ATC' AS system, code, CASE
    WHEN coalesce(code, '') IN ('', 'NA', 'NULL') OR code LIKE 'Y%' THEN 'not_a_drug'
    WHEN code = 'BLANKED' THEN 'redacted'
    WHEN NOT regexp_full_match(code, 'Q?' || getvariable('atc_shape')) THEN 'bad_code'
END AS dropped
FROM written
UNION ALL
SELECT entry, 'ATC', code, CASE
    WHEN carrier THEN 'fluid_or_flush'
    WHEN code IS NULL THEN 'unclassed_drug'
END
FROM classified_products
LEFT JOIN unnest(atc) AS classes(code) ON true
