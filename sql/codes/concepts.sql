-- A concept is what one record says: a role, and one full code or several (a pair of diagnoses, or a
-- combination drug). `entry_concepts` has one row per spelling, and `concepts` one per concept and code.
-- A spelling that gives no code of its own becomes its fallback, if it has one, and `unread` keeps the reason.
CREATE TABLE entry_concepts AS
WITH readings AS (
    FROM icd_readings
    UNION ALL FROM register_readings
    UNION ALL FROM drug_readings
    UNION ALL FROM procedure_readings
    UNION ALL
    SELECT entry, coalesce(version, if(role = 'lab', 'LAB', 'OTHER')), text, CASE WHEN text IS NULL THEN 'no_code' END
    FROM entries
    WHERE notation = 'as written'
),
combined AS (
    SELECT entry,
        list_sort(list(DISTINCT {system: system, code: code}) FILTER (dropped IS NULL)) AS own_codes,
        CASE WHEN bool_and(dropped IS NOT NULL) THEN min(dropped) END AS unread
    FROM readings
    GROUP BY entry
),
aliased AS (
    SELECT entry, list_sort(list(DISTINCT {system: system, code: code})) AS aliases FROM alias_readings GROUP BY entry
)
SELECT entry, input, role, rows, aliases, omop_id, source_concept_id, unread,
    CASE WHEN fallback IS NULL OR unread = 'fluid_or_flush' THEN unread END AS dropped,
    CASE WHEN unread IS NULL THEN own_codes WHEN dropped IS NULL THEN [system_and_code(fallback)] END AS codes,
    CASE WHEN dropped IS NULL THEN
        dense_rank() OVER (PARTITION BY dropped IS NULL ORDER BY role, codes, aliases, omop_id, source_concept_id)
    END::INTEGER AS concept
FROM combined
JOIN entries USING (entry)
LEFT JOIN aliased USING (entry);

CREATE TABLE concepts AS
SELECT concept, role, unnest(any_value(codes), recursive := true), sum(rows)::BIGINT AS rows
FROM entry_concepts
WHERE concept IS NOT NULL
GROUP BY concept, role
