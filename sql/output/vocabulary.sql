-- One row per token in the vocabulary. The descriptions are those of ICD-9-CM and ICD-10-CM, and the
-- source's own of procedures and laboratory items.
-- A cut code borrows that of the most general code that it stands for, and a Swedish one that of its category.
WITH stems AS (
    SELECT system, stem, arg_min(description, (
        code != stem, NOT contains(lower(description), 'unspecified'), len(code), code
    )) AS description, bool_or(code = stem) AS is_exact
    FROM (
        SELECT *, unnest([left(code, 4), left(code, 3)]) AS stem
        FROM (FROM icd_descriptions UNION ALL FROM source_descriptions WHERE system != 'LAB')
        SEMI JOIN token_totals ON token_system = system AND left(token_code, 3) = left(code, 3)
    )
    GROUP BY ALL
)
SELECT name AS code, count, CASE
    WHEN token_system = 'LAB' THEN bins.description
    WHEN own.is_exact THEN own.description
    WHEN token_system = 'ATC' THEN 'The drug class of ' || examples
    ELSE coalesce(own.description, category.description) || ', or a related code'
END AS description
FROM token_totals
LEFT JOIN stems AS own ON own.system = token_system AND own.stem = token_code
LEFT JOIN stems AS category ON category.system = token_system AND category.stem = left(token_code, 3)
LEFT JOIN source_descriptions AS bins ON token_system = 'LAB' AND bins.system = 'LAB' AND bins.code = token_code
LEFT JOIN class_examples ON class_examples.code = token_code
WHERE is_kept
ORDER BY name
