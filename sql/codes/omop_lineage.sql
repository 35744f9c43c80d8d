-- `omop_concepts` has one row per concept, with ICD codes undotted. `omop_lineage` has one per concept of a record
-- and concept that it falls under: itself, the standard ones that it maps to, and their ancestors.
CREATE TABLE omop_concepts AS
SELECT * REPLACE (if(system LIKE 'ICD%', replace(code, '.', ''), code) AS code)
FROM omop_concept_rows
QUALIFY row_number() OVER (PARTITION BY concept_id ORDER BY name) = 1;

CREATE TABLE omop_lineage AS
WITH used AS (
    SELECT DISTINCT coalesce(concept_id, source_concept_id) AS omop_id FROM staged_entries WHERE omop_id IS NOT NULL
),
starts AS (
    SELECT omop_id, omop_id AS descendant FROM used
    UNION SELECT omop_id, target FROM omop_maps JOIN used ON omop_id = concept_id
)
SELECT omop_id, ancestor, min(levels) AS levels
FROM (
    SELECT omop_id, descendant AS ancestor, 0 AS levels FROM starts
    UNION ALL SELECT omop_id, ancestor, levels FROM omop_ancestors JOIN starts USING (descendant)
)
GROUP BY ALL
