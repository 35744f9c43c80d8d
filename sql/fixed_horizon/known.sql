-- `index_dates` has one row per patient who has an index date. One rule picks it for everyone.
CREATE TABLE index_dates AS
WITH index_stays AS (
    SELECT patient, CASE WHEN has_length THEN ends::DATE END AS discharge
    FROM stays
    WHERE inpatient
    QUALIFY row_number() OVER (PARTITION BY patient ORDER BY stay) = getvariable('index_visit')::INTEGER
),
record_ends AS (
    -- New patients are scored for a next-visit task on all that is known of them.
    SELECT patient, max(day) AS last_day
    FROM (
        SELECT patient, greatest(known, cancelled) AS day FROM care
        UNION ALL SELECT patient, ends::DATE FROM stays
    )
    WHERE getvariable('indexes_on_last_record')
    GROUP BY patient
)
SELECT patient, coalesce(
    getvariable('index_date')::DATE, if_known(birthday, birth_known, birthday), discharge, last_day
) AS index_date
FROM (SELECT *, (birth_date + to_years(getvariable('index_age')::INTEGER))::DATE AS birthday FROM patients)
LEFT JOIN index_stays USING (patient)
LEFT JOIN record_ends USING (patient)
WHERE index_date IS NOT NULL;

-- What was known by the end of that day. A stay from 25 June to 5 July was not, on 1 July.
-- A dispensing that was returned later still stood.
CREATE VIEW known_care AS
SELECT care.*
FROM care JOIN index_dates USING (patient)
WHERE known <= index_date AND (cancelled IS NULL OR cancelled > index_date);

CREATE VIEW known_stays AS
SELECT stays.* FROM stays JOIN index_dates USING (patient) WHERE ends::DATE <= index_date
