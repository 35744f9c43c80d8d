-- Visits are windows. `visits_of` gives one row per window, and `records_in` one per group of records in a window.
-- The first record opens a window. It holds every record before the same day some calendar months later, or
-- that month's last day: with six months, 31 August holds up to 27 February. The next record opens the next.
-- The calendar is walked in periods no longer than the shortest window, so at most one opens in each.
CREATE MACRO period_of(day) AS (day - DATE '0001-01-01') // (28 * getvariable('window_months'));

CREATE MACRO visits_of(records) AS TABLE
WITH RECURSIVE periods AS MATERIALIZED (
    SELECT timeline, list(day) AS days, row_number() OVER (PARTITION BY timeline ORDER BY period) AS number
    FROM (SELECT timeline, day, period_of(day) AS period FROM query_table(records))
    GROUP BY timeline, period
),
opened AS (
    SELECT timeline, 0::BIGINT AS number, NULL::DATE AS first_day, DATE '-infinity' AS closes
    FROM periods
    WHERE number = 1
    UNION ALL
    SELECT periods.timeline, periods.number, list_min(list_filter(days, lambda day: day >= closes)) AS opens,
        coalesce((opens + to_months(getvariable('window_months')))::DATE, closes)
    FROM opened JOIN periods ON periods.timeline = opened.timeline AND periods.number = opened.number + 1
)
SELECT timeline, row_number() OVER (ORDER BY timeline, first_day)::INTEGER AS visit, NULL::INTEGER AS stay,
    first_day, closes - 1 AS last_day, end_of(first_day - 1) AS opens_at,
    first_day AS known, NULL::TIMESTAMP AS known_at
FROM opened
WHERE first_day IS NOT NULL;

-- Joining on the periods only saves comparisons.
CREATE MACRO records_in(records, visits) AS TABLE
SELECT windows.* EXCLUDE (stay, known, known_at), placed.known, placed.known_at, cancelled, concepts
FROM query_table(records) AS placed
JOIN (
    SELECT *, unnest(range(period_of(first_day), period_of(last_day) + 1)) AS period
    FROM query_table(visits)
) AS windows ON windows.timeline = placed.timeline AND period = period_of(day) AND day BETWEEN first_day AND last_day;

CREATE MACRO is_in_a_visit(stay) AS true
