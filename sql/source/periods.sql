-- One row per stated period of observation. A null end is open. Enrolment and emigration come from
-- separate tables, and form one period, up to the first emigration after enrolment.
CREATE TABLE periods AS
WITH open_ended AS (
    SELECT patient, observed_until, min(observed_from) OVER (PARTITION BY patient) AS enrolled
    FROM staged_people
    WHERE (observed_from IS NULL) != (observed_until IS NULL)
),
closed AS (
    SELECT patient, observed_from, observed_until
    FROM staged_people
    WHERE observed_from IS NOT NULL AND observed_until IS NOT NULL
),
stated AS (
    SELECT patient, enrolled AS starts,
        min(observed_until) FILTER (enrolled IS NULL OR observed_until >= enrolled) AS ends
    FROM open_ended
    GROUP BY ALL
)
FROM stated WHERE starts IS NOT NULL OR patient NOT IN (SELECT patient FROM closed)
UNION
SELECT patient, observed_from, least(observed_until, CASE WHEN ends >= observed_from THEN ends END)
FROM closed
LEFT JOIN (FROM stated WHERE starts IS NULL) USING (patient)
