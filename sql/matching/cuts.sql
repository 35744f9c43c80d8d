-- One row per patient in the task: the history is the last `length` visits before `target_visit`.
-- Length matching cuts a control at the earliest later visit by which that many visits were known.
CREATE TABLE cuts AS
WITH shortened AS (
    SELECT patient, members.length
    FROM members JOIN candidates USING (patient)
    WHERE getvariable('cuts_controls_earlier') AND label = 0
),
needed AS (
    SELECT patient, max(visit) AS last_visit, max(known) AS known
    FROM (
        FROM filled_visits JOIN shortened USING (patient)
        QUALIFY row_number() OVER (PARTITION BY patient ORDER BY visit) <= length
    )
    GROUP BY patient
),
earlier AS (
    SELECT patient, min(visit) AS target_visit, min(first_day) AS target_date,
        min(first_day) - (NOT getvariable('visits_are_stays'))::INTEGER AS known_by
    FROM visits JOIN needed USING (patient)
    WHERE visit > last_visit AND known <= first_day - (NOT getvariable('visits_are_stays'))::INTEGER
    GROUP BY patient
)
SELECT patient, members.length, fold,
    coalesce(earlier.target_visit, candidates.target_visit) AS target_visit,
    coalesce(earlier.target_date, candidates.target_date) AS target_date,
    coalesce(earlier.known_by, candidates.known_by) AS known_by
FROM members
JOIN candidates USING (patient)
LEFT JOIN earlier USING (patient)
