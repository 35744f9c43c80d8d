-- One row per input, role, coding system and day, with its records. The period that a table covers is
-- inferred from these. It adds up over shards.
CREATE TABLE record_days AS
WITH kinds AS (
    SELECT *, dense_rank() OVER (ORDER BY role, system)::INTEGER AS kind
    FROM (SELECT concept, role, min(system) AS system FROM concepts GROUP BY ALL)
),
coded AS (
    SELECT input, kind, day, count(*) AS rows
    FROM (
        SELECT input, day, unnest(concepts) AS concept FROM contacts WHERE dropped IS NULL
        UNION ALL
        SELECT input, day, concept FROM results
    )
    JOIN kinds USING (concept)
    GROUP BY ALL
)
FROM (
    SELECT input, role, system, day, rows FROM coded JOIN (SELECT DISTINCT kind, role, system FROM kinds) USING (kind)
    UNION ALL
    SELECT input, 'stay', NULL, admitted::DATE, count(*) FROM possible_stays WHERE inpatient GROUP BY ALL
    UNION ALL
    SELECT input, 'death', NULL, death_date, count(*) FROM possible_people GROUP BY ALL
)
WHERE is_on_the_calendar(day)
