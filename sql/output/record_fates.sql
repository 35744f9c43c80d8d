-- What the task made of the source's records. Each table adds up over shards.
CREATE TABLE record_fates AS
SELECT CASE
    WHEN cancelled <= known_by THEN 'cancelled'
    WHEN NOT coalesce(is_known(known, known_at, cancelled, known_by, cut), false) THEN 'not_yet_known'
    WHEN NOT gives_tokens THEN 'for_labels_only'
    WHEN NOT is_in_a_visit(stay) THEN 'outside_stays'
    ELSE 'kept'
END AS reason, sum(len(concepts))::BIGINT AS rows
FROM (FROM care UNION ALL BY NAME SELECT *, true AS gives_tokens FROM lab_care)
LEFT JOIN record_ends USING (patient)
GROUP BY ALL;

-- Records whose code the map in use does not hold.
CREATE TABLE unmapped_counts AS
WITH unmapped AS (
    SELECT concept, system || '/' || code AS code
    FROM mapped_codes WHERE system = getvariable('mapped_system') AND NOT is_mapped
)
SELECT code, count(*) AS rows, count(DISTINCT patient) AS patients
FROM events
JOIN unmapped USING (concept)
GROUP BY code
