-- One row per patient, drug and day whose dispensings were all cancelled, with the day that happened.
-- A negative quantity cancels the latest dispensing of that drug that still stands, as a closing
-- bracket does an opening one: in + + - -, the third row cancels the second, and the fourth the first.
CREATE TABLE cancellations AS
WITH dispensings AS NOT MATERIALIZED (
    SELECT patient, concept, moment::DATE AS day, sign(coalesce(quantity, 1)) AS step
    FROM staged_records
    JOIN entry_concepts USING (entry)
    WHERE role = 'drug' AND concept IS NOT NULL
),
numbered AS (
    SELECT *, row_number() OVER (PARTITION BY patient, concept ORDER BY day, step DESC) AS turn
    FROM dispensings
    SEMI JOIN (
        SELECT patient, concept FROM staged_records JOIN entry_concepts USING (entry) WHERE quantity < 0
    ) USING (patient, concept)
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
SELECT patient, concept, day, max(cancelled) AS cancelled
FROM closed
WHERE step > 0
GROUP BY ALL
HAVING count(cancelled) = count(*)
