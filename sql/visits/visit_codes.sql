-- One row per visit with the concepts known by its last day, and one for each later day on which a
-- discharge made more known. Only rows with a token in the vocabulary are kept.
CREATE TABLE visit_codes AS
WITH grouped AS (
    SELECT visit, CASE WHEN known > last_day THEN known END AS late,
        max(known) AS known, list(concept) AS concepts
    FROM (SELECT visit, last_day, known, unnest(concepts) AS concept FROM visit_care)
    GROUP BY visit, late
)
SELECT visit, known, concepts
FROM grouped
WHERE list_contains(list_select(getvariable('has_token'), concepts), true);

-- One row per visit that has a token, with the first day by which it had one.
CREATE TABLE filled_visits AS
SELECT patient, visit, min(known) AS known FROM visit_codes JOIN visits USING (visit) GROUP BY ALL;

-- One row per patient. Visits are counted before sparse tokens are dropped.
CREATE TABLE visit_counts AS
SELECT patient, coalesce(in_task.visits, record_sizes.visits, 0) AS visits
FROM patients
LEFT JOIN record_sizes USING (patient)
LEFT JOIN (
    SELECT patient, count(visit) AS visits FROM visits RIGHT JOIN long_records USING (patient) GROUP BY patient
) AS in_task USING (patient)
