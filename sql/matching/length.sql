-- One row per patient whom length matching keeps, with the length of their history.
-- The quotas are filled from the longest length down, each by a fresh draw among all who are long enough.
-- Giving the longest records the longest histories would leave the short histories to sparse records,
-- and the gaps between visits would then give the label away.
CREATE TABLE matched AS
WITH RECURSIVE
rounds AS (
    SELECT *, row_number() OVER (PARTITION BY split, label ORDER BY length DESC) AS round FROM quotas
),
pool AS (
    SELECT patient, patient_id, split, label, length AS longest,
        CASE WHEN label = 1 AND NOT getvariable('trims_cases') THEN length ELSE 1 END AS shortest
    FROM all_candidates
    WHERE rule IS NULL
),
entrants AS (
    SELECT pool.*, min(round) AS round
    FROM pool JOIN rounds USING (split, label)
    WHERE length BETWEEN shortest AND longest
    GROUP BY ALL
),
drawn AS (
    -- A row with no patient keeps the rounds going when nobody is left over from one.
    SELECT NULL::BIGINT AS patient, NULL::VARCHAR AS patient_id, split, label, 1::BIGINT AS shortest,
        0::BIGINT AS round, NULL::BIGINT AS length
    FROM rounds
    WHERE round = 1
    UNION ALL
    SELECT patient, patient_id, split, label, shortest, round, CASE
        WHEN row_number() OVER (
            PARTITION BY split, label ORDER BY draw('length ' || length, patient_id) NULLS LAST, patient_id
        ) <= quota AND patient IS NOT NULL THEN length
    END
    FROM (
        SELECT patient, patient_id, split, label, shortest, round + 1 AS round FROM drawn WHERE length IS NULL
        UNION ALL
        SELECT patient, patient_id, split, label, shortest, round
        FROM entrants
        WHERE round = (SELECT max(round) + 1 FROM drawn)
    )
    JOIN rounds USING (split, label, round)
    WHERE length >= shortest
)
SELECT patient, length FROM drawn WHERE length IS NOT NULL
UNION ALL
-- In a split with one label only, there is nothing to match.
SELECT patient, longest FROM pool QUALIFY count(DISTINCT label) OVER (PARTITION BY split) = 1
