-- `stays` has one row per stay, and one per patient and day on which another visit starts, or on which a record outside
-- any stay gives a token. They are numbered anew, in time order, and the records of those days join them.
CREATE TABLE read_once AS FROM placed_contacts;

CREATE TABLE all_visits AS
WITH moments AS (
    SELECT patient, opens AS moment FROM other_visits
    UNION ALL
    SELECT patient, coalesce(known_at, day) FROM read_once WHERE stay IS NULL AND gives_tokens AND dropped IS NULL
    UNION ALL
    SELECT patient, own_day FROM judged_results WHERE opens_a_visit(own_day)
),
days AS (
    -- A visit opens before its first record is known, and is whole when its day ends.
    SELECT patient, moment::DATE AS own_day, greatest(own_day, min(moment) - INTERVAL 1 MICROSECOND) AS admitted,
        max(moment) AS ends, true AS has_length, false AS inpatient,
        own_day + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND AS known_at
    FROM moments
    GROUP BY patient, own_day
)
SELECT *, row_number() OVER (ORDER BY patient, admitted, inpatient)::INTEGER AS number
FROM (FROM merged_stays UNION ALL BY NAME FROM days);

CREATE VIEW stays AS
SELECT patient, number AS stay, admitted, ends, has_length, inpatient, known_at FROM all_visits;

CREATE VIEW stay_numbers AS SELECT stay, number FROM all_visits WHERE stay IS NOT NULL;

CREATE VIEW day_numbers AS SELECT patient, own_day, number FROM all_visits WHERE own_day IS NOT NULL;

CREATE VIEW visit_contacts AS
SELECT placed.* REPLACE (coalesce(stay_numbers.number, day_numbers.number) AS stay)
FROM read_once AS placed
LEFT JOIN stay_numbers ON stay_numbers.stay = placed.stay
LEFT JOIN day_numbers ON day_numbers.patient = placed.patient AND own_day = placed.day;

CREATE VIEW visit_results AS
SELECT placed.* REPLACE (coalesce(stay_numbers.number, day_numbers.number) AS stay)
FROM judged_results AS placed
LEFT JOIN stay_numbers ON stay_numbers.stay = placed.stay
LEFT JOIN day_numbers ON day_numbers.patient = placed.patient AND day_numbers.own_day = placed.own_day;

CREATE VIEW measurements AS
SELECT placed.* REPLACE (number AS stay)
FROM placed_measurements AS placed
LEFT JOIN stay_numbers ON stay_numbers.stay = placed.stay
