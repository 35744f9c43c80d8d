-- One row per patient with a visit: the label, and the visit before which the history ends.
-- A case's is the first visit with an outcome code. A control's is, until matching, the last visit.
CREATE TABLE targets AS
WITH onsets AS (
    -- Stays on one day are told apart by their numbers. Anything else is placed by its day.
    SELECT patient, min(day) AS day,
        min(stay) FILTER (getvariable('visits_are_stays')) AS stay,
        min(day) FILTER (stay IS NULL OR NOT getvariable('visits_are_stays')) AS loose_day
    FROM signs
    WHERE is_outcome AND cancelled IS NULL
    GROUP BY patient
),
reached AS (
    SELECT *, visit >= stay OR last_day >= loose_day AS is_reached FROM visits LEFT JOIN onsets USING (patient)
)
SELECT patient, (day IS NOT NULL)::TINYINT AS label,
    -- An outcome outside any visit, such as a cause of death, can follow the last one.
    coalesce(min(visit) FILTER (is_reached), max(visit) + label) AS target_visit,
    CASE label
        WHEN 1 THEN least(min(first_day) FILTER (is_reached), day) ELSE max(first_day)
    END AS target_date,
    true AS has_possible_times
FROM reached
GROUP BY patient, day
