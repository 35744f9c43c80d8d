-- What the task made of the source's events. Each table adds up over shards.
CREATE TABLE event_fates AS
WITH known AS (
    SELECT CASE
        WHEN role IN ('cause_of_death', 'confirmed') THEN 'used for labels only'
        WHEN stay IS NULL AND getvariable('visits_are_stays') THEN 'outside any stay'
        ELSE 'kept'
    END AS reason, sum(rows) AS rows
    FROM (SELECT concept, CASE WHEN stay IS NOT NULL THEN 1 END AS stay, count(*) AS rows FROM known_events GROUP BY ALL)
    JOIN meanings USING (concept)
    GROUP BY ALL
)
FROM known
UNION ALL
SELECT CASE WHEN getvariable('has_index_dates') THEN 'cancelled, or not known at an index date' ELSE 'cancelled by a return' END,
    (SELECT count(*) FROM events) - coalesce((SELECT sum(rows) FROM known), 0);

-- Events in the system that a map translates from, by code where it has no target.
CREATE TABLE mapping_counts AS
SELECT CASE WHEN NOT is_mapped THEN system || '/' || code END AS code, count(*) AS rows,
    count(DISTINCT patient) FILTER (NOT is_mapped) AS patients
FROM events
JOIN (SELECT DISTINCT concept, system, code, is_mapped FROM mapped_codes WHERE system = getvariable('mapped_system')) USING (concept)
GROUP BY ALL
