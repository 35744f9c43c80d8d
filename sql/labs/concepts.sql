-- One row per laboratory item and bin, numbered on from the source's other concepts, which they join.
-- A result whose item and unit have no edges is UNBINNED: it is counted as a sparse token, and never kept.
ALTER VIEW concepts RENAME TO coded_concepts;

CREATE TABLE lab_concepts AS
SELECT item, bin, item || coalesce('/Q' || bin, '/UNBINNED') AS code,
    ((SELECT coalesce(max(concept), 0) FROM coded_concepts) + row_number() OVER (ORDER BY item, bin))::INTEGER
        AS concept
FROM (SELECT DISTINCT item FROM every_result),
    (SELECT nullif(unnest(range(getvariable('lab_bins') + 1)), 0) AS bin);

CREATE VIEW concepts AS
FROM coded_concepts
UNION ALL BY NAME
SELECT concept, 'lab' AS role, 'LAB' AS system, code FROM lab_concepts;

INSERT INTO source_descriptions
SELECT 'LAB', lab_concepts.code,
    description || coalesce(', bin ' || bin || ' of ' || getvariable('lab_bins') || ' from low to high', '')
FROM lab_concepts
JOIN source_descriptions AS items ON items.system = 'LAB' AND items.code = item::VARCHAR
