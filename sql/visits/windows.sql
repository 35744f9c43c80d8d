-- `visits` has one row per window, and `visit_care` one per group of events in a window.
-- A patient's first event opens a window. It holds every event before the same day some calendar
-- months later, or that month's last day: with six months, 31 August holds up to 27 February.
-- The next event after that opens the next window.
CREATE OR REPLACE TABLE windows AS
WITH RECURSIVE
days AS (
    SELECT patient, list_sort(list(day)) AS days FROM (SELECT DISTINCT patient, day FROM timeline) GROUP BY patient
),
opened AS (
    SELECT patient, NULL::DATE AS closes, []::DATE[] AS inside, days AS later FROM days
    UNION ALL
    SELECT patient, next_close, held, later[len(held) + 1:]
    FROM (
        SELECT *, list_filter(later, lambda day: day < next_close) AS held
        FROM (
            SELECT patient, later, (later[1] + to_months(getvariable('window_months')))::DATE AS next_close
            FROM opened
            WHERE len(later) > 0
        )
    )
)
SELECT patient, row_number() OVER (ORDER BY patient, closes)::INTEGER AS visit, inside, closes
FROM opened
WHERE closes IS NOT NULL;

CREATE OR REPLACE TABLE visits AS
SELECT patient, visit, inside[1] AS first_day, closes - 1 AS last_day FROM windows;

CREATE OR REPLACE VIEW visit_care AS
SELECT visit, concepts, known
FROM timeline
JOIN (SELECT patient, visit, unnest(inside) AS day FROM windows) USING (patient, day)
