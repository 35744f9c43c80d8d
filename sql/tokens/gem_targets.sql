-- One row per ICD-10-CM code in the source and part of its ICD-9-CM equivalent, from the CMS GEMs.

-- The words of a title, apart from those that only say what is unknown or absent.
CREATE MACRO claims(title) AS list_distinct([
    rtrim(word, 's')[:9]
    FOR word IN regexp_extract_all(regexp_replace(
        lower(coalesce(title, '')), '(without|unspecified whether|not specified|not stated)[^,]*', '', 'g'
    ), '[a-z0-9]+')
    IF word NOT IN ('unspecified', 'specified', 'other', 'not', 'otherwise', 'elsewhere', 'classified',
        'uncomplicated', 'site', 'and', 'or', 'of', 'the', 'in', 'to', 'with', 'due', 's')
]);

CREATE MACRO beyond(claims, others) AS len(claims) - len(list_intersect(claims, others));

CREATE TABLE code_map AS
WITH recorded AS (SELECT DISTINCT code FROM concepts WHERE system = 'ICD10'),
-- Scenario 0 holds single codes. Later ones hold combinations, with one choice list for each part.
offered AS (
    SELECT icd10cm, CASE WHEN no_map = 0 THEN icd9cm END AS icd9cm, choice_list
    FROM general_equivalences
    WHERE icd10cm[:3] IN (SELECT code[:3] FROM recorded)
    QUALIFY scenario = min(scenario) OVER (PARTITION BY icd10cm)
),
-- A code that is newer than the GEMs has as relatives those that share most of its start.
relatives AS (
    SELECT code, icd10cm
    FROM (SELECT DISTINCT icd10cm, icd10cm[:unnest(range(3, len(icd10cm) + 1))] AS stem FROM offered)
    JOIN (
        SELECT code, code[:unnest(range(3, len(code) + 1))] AS stem
        FROM recorded ANTI JOIN offered ON icd10cm = code
    ) USING (stem)
    -- A seventh letter tells a first encounter from aftercare or a late effect.
    WHERE code[7] < 'A' OR icd10cm[7] IN ('', code[7])
    QUALIFY len(stem) = max(len(stem)) OVER (PARTITION BY code)
),
needed AS (FROM offered WHERE icd10cm IN (FROM recorded UNION SELECT icd10cm FROM relatives)),
titles AS (
    SELECT system, code, description AS title, claims(title) AS claims,
        len(regexp_extract_all(lower(title), 'unspecified|not otherwise specified')) AS vagueness
    FROM (FROM icd_descriptions UNION ALL BY NAME SELECT * EXCLUDE (is_who) FROM icd_headings WHERE NOT is_who)
    WHERE code IN (FROM recorded UNION SELECT unnest([icd10cm, icd9cm]) FROM needed)
),
-- The GEMs list every code that a record might have had, and not which one it usually had.
chosen AS (
    SELECT icd10cm, icd9cm
    FROM needed
    LEFT JOIN titles AS later ON later.system = 'ICD10' AND later.code = icd10cm
    LEFT JOIN titles AS earlier ON earlier.system = 'ICD9' AND earlier.code = icd9cm
    QUALIFY row_number() OVER (
        PARTITION BY icd10cm, choice_list
        ORDER BY
            -- Here the right title uses other words: a single thyroid nodule is a "uninodular goiter", and no cyst.
            (icd10cm, icd9cm) IN (('E041', '2410'), ('K7581', '5718'), ('Z8639', 'V1229')) DESC NULLS LAST,
            -- For the plain disease, coders used an undivided category, such as 496 for COPD or 311 for
            -- depression, and for heart failure 4280.
            len(icd9cm) = 3 OR icd9cm = '4280' DESC,
            -- I2510 is 41401, whose title says the same, and not 4292, "cardiovascular disease, unspecified".
            beyond(earlier.claims, later.claims) + beyond(later.claims, earlier.claims),
            beyond(earlier.claims, later.claims), earlier.vagueness DESC, icd9cm LIKE '%9' DESC, icd9cm
    ) = 1
),
compared AS (
    SELECT relatives.code, icd10cm, theirs.vagueness,
        beyond(theirs.claims, own.claims) AS added, beyond(own.claims, theirs.claims) AS omitted,
        starts_with(relatives.code, icd10cm) AS is_parent,
        coalesce(regexp_matches(lower(theirs.title), 'other|unspecified'), false) AS is_residual,
        icd10cm = relatives.code[:3] || '9' AND own.vagueness > 0 AS are_both_unspecified,
        count(DISTINCT subcategories) OVER family = 1 AS share_a_subcategory,
        count(DISTINCT categories) OVER family = 1 AS share_a_category,
        -- Diabetes with ketoacidosis is no kind of diabetes without complications.
        own.title LIKE '% with %' AND regexp_matches(theirs.title, 'without compl|uncomplicated') AS contradicts
    FROM relatives
    JOIN (
        SELECT icd10cm, list_sort(list(icd9cm[:4])) AS subcategories, list_sort(list(icd9cm[:3])) AS categories
        FROM chosen
        GROUP BY icd10cm
    ) USING (icd10cm)
    LEFT JOIN titles AS own ON own.system = 'ICD10' AND own.code = relatives.code
    LEFT JOIN titles AS theirs ON theirs.system = 'ICD10' AND theirs.code = icd10cm
    WINDOW family AS (PARTITION BY relatives.code)
),
-- E7800 takes the place of its parent E780, and I50810 that of I509. U071 has no relative, and no target.
stand_ins AS (
    SELECT code, arg_min(icd10cm, (
        NOT is_parent, added > 0 AND NOT is_residual, added, omitted, -vagueness, icd10cm
    )) AS icd10cm
    FROM compared
    WHERE is_parent OR share_a_subcategory
        OR contradicts IS NOT true
            AND (added = 0 OR are_both_unspecified OR share_a_category AND vagueness > 0)
    GROUP BY code
)
SELECT 'ICD10' AS system, code, 'ICD9' AS target_system, icd9cm AS target
FROM (FROM stand_ins UNION ALL SELECT code, code FROM recorded)
JOIN chosen USING (icd10cm)
WHERE icd9cm IS NOT NULL
