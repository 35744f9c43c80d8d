-- `visits` has one row per window, and `visit_care` one per group of events in a window.
-- A patient's first event opens a window. It holds every event before the same day some calendar
-- months later, or that month's last day: with six months, 31 August holds up to 27 February.
-- The next event after that opens the next window.
CREATE OR REPLACE TABLE visits AS
WITH RECURSIVE opened AS (
    SELECT patient, NULL::DATE AS first_day, NULL::DATE AS closes, list(day) AS later
    FROM timeline
    GROUP BY patient
    UNION ALL
    SELECT patient, next_day, next_close, list_filter(later, lambda day: day >= next_close)
    FROM (
        SELECT patient, later, list_min(later) AS next_day,
            (next_day + to_months(getvariable('window_months')))::DATE AS next_close
        FROM opened
        WHERE len(later) > 0
    )
)
SELECT patient, row_number() OVER (ORDER BY patient, first_day)::INTEGER AS visit,
    first_day, closes - 1 AS last_day
FROM opened
WHERE first_day IS NOT NULL;

-- A window touches at most two periods of its own greatest length. Joining on them only saves comparisons.
CREATE OR REPLACE MACRO period_of(day) AS (day - DATE '1800-01-01') // (31 * getvariable('window_months'));

CREATE OR REPLACE VIEW visit_care AS
SELECT visit, last_day, concepts, known
FROM timeline
JOIN (SELECT *, unnest(range(period_of(first_day), period_of(last_day) + 1)) AS period FROM visits) AS windows
    ON windows.patient = timeline.patient AND period = period_of(day) AND day BETWEEN first_day AND last_day
