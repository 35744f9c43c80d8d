-- What the task made of the source's events. Each table adds up over shards.
CREATE TABLE event_fates AS
WITH known AS (
    SELECT CASE
        WHEN NOT gives_tokens THEN 'used for labels only'
        WHEN stay IS NULL AND getvariable('visits_are_stays') THEN 'outside any stay'
        ELSE 'kept'
    END AS reason, sum(len(concepts)) AS rows
    FROM known_care
    GROUP BY ALL
)
FROM known
UNION ALL
SELECT CASE WHEN getvariable('has_index_dates')
    THEN 'cancelled, or not known at an index date' ELSE 'cancelled by a return' END,
    (SELECT sum(len(concepts)) FROM care) - coalesce((SELECT sum(rows) FROM known), 0);

-- Events whose code the map in use does not hold.
CREATE TABLE unmapped_codes AS
WITH unmapped AS (
    SELECT concept, system || '/' || code AS code
    FROM mapped_codes WHERE system = getvariable('mapped_system') AND NOT is_mapped
)
SELECT code, count(*) AS rows, count(DISTINCT patient) AS patients
FROM events
JOIN unmapped USING (concept)
GROUP BY code
