-- One row per cancelled dispensing, with the day that happened. While another of that drug and day
-- stands, the event stands, and neither is listed.
-- A negative quantity cancels the latest dispensing of that drug that still stands, as a closing
-- bracket does an opening one: in + + - -, the third row cancels the second, and the fourth the first.
CREATE TABLE cancellations AS
WITH returnable AS NOT MATERIALIZED (FROM staged_contacts WHERE input IN getvariable('inputs_with_returns')),
returned AS (
    SELECT DISTINCT patient, concept
    FROM (SELECT patient, unnest(entries) AS entry FROM returnable WHERE direction < 0)
    JOIN entry_concepts USING (entry)
),
dispensings AS (
    SELECT patient, staged.input, moment::DATE AS day, coalesce(direction, 1) AS step, concept
    FROM (SELECT *, unnest(entries) AS entry FROM returnable SEMI JOIN returned USING (patient)) AS staged
    JOIN entry_concepts USING (entry)
),
numbered AS (
    SELECT *, row_number() OVER (PARTITION BY patient, concept ORDER BY day, step DESC) AS turn
    FROM dispensings
    SEMI JOIN returned USING (patient, concept)
    WHERE step != 0
),
nested AS (
    SELECT *, sum(step) OVER (PARTITION BY patient, concept ORDER BY turn) + (step < 0)::INTEGER AS depth
    FROM numbered
),
closed AS (
    SELECT *, lead(day) OVER (PARTITION BY patient, concept, depth ORDER BY turn) AS cancelled
    FROM nested
)
SELECT patient, unnest(list(input)) AS input, concept, day, max(cancelled) AS cancelled
FROM closed
WHERE step > 0
GROUP BY patient, concept, day
HAVING bool_and(closed.cancelled IS NOT NULL)
