-- `merged_stays` has one row per stay, numbered in time order, after merging those that overlap. Stays of
-- 1-20, 3-4 and 10-25 March are one of 24 days. `stay_links` has one row per recorded stay, with the stay it went into.
CREATE TABLE stay_parts AS
WITH starts AS (
    -- A stay that ends before it starts, or has no end, keeps its codes and counts as an instant.
    SELECT patient, admitted, max(greatest(admitted, discharged)) AS ends,
        bool_and(coalesce(discharged >= admitted, false)) AS has_length,
        coalesce(bool_or(inpatient), false) AS inpatient
    FROM merging_rows
    GROUP BY patient, admitted
),
compared AS (
    SELECT *, max(ends) OVER (
        PARTITION BY patient ORDER BY admitted ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS earlier_end
    FROM starts
)
SELECT *, count_if(earlier_end IS NULL OR begins_a_stay(admitted, earlier_end))
    OVER (ORDER BY patient, admitted ROWS UNBOUNDED PRECEDING)::INTEGER AS stay
FROM compared;

CREATE TABLE merged_stays AS
SELECT patient, stay, min(admitted) AS admitted, max(ends) AS ends,
    coalesce(bool_and(has_length) FILTER (inpatient), true) AS has_length, bool_or(inpatient) AS inpatient,
    -- Even a stay of no length is not known at the moment that it begins.
    greatest(max(ends), min(admitted) + INTERVAL 1 MICROSECOND) AS known_at
FROM stay_parts
GROUP BY patient, stay;

CREATE TABLE stay_links AS
SELECT patient, stay_key, stay, admitted::DATE AS first_day, ends::DATE AS last_day, known_at
FROM (
    SELECT patient, stay_key, max(stay) AS stay
    FROM merging_rows
    JOIN stay_parts USING (patient, admitted)
    GROUP BY patient, stay_key
)
JOIN merged_stays USING (patient, stay)
