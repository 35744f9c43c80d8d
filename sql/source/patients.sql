-- One row per patient who stands in any table. `sex_known` and `birth_known` are the days of the
-- first records that show them, or the year 1 where a table of people does.
CREATE TABLE patients AS
WITH everyone AS (
    SELECT patient FROM staged_people
    UNION SELECT patient FROM staged_stays
    UNION SELECT patient FROM staged_contacts
    UNION SELECT patient FROM tested_patients
),
stated AS (
    -- Where rows disagree the earliest decides, so that later records change nothing.
    SELECT patient,
        arg_min(sex, (dated, sex)) AS sex, min(dated) FILTER (sex IS NOT NULL) AS sex_known,
        min(CASE birth_date_unknown WHEN 'day' THEN birth_date + 14
            WHEN 'month' THEN make_date(year(birth_date), 7, 1) ELSE birth_date END) AS birth_date,
        arg_min(aged_on - round((age + 0.5) * 365.25)::INTEGER, (dated, age)) AS birth_from_age,
        min(dated) FILTER (age IS NOT NULL OR birth_date IS NOT NULL) AS birth_known,
        min(death_date) FILTER (death_date_unknown IS NULL) AS death_date
    FROM (
        SELECT * REPLACE (CASE WHEN age BETWEEN 0 AND 130 THEN age END AS age),
            coalesce(aged_on, DATE '0001-01-01') AS dated
        FROM possible_people
    )
    GROUP BY patient
),
partial_deaths AS (
    SELECT patient, death_date AS starts,
        CASE death_date_unknown WHEN 'day' THEN starts + 14 ELSE make_date(year(starts), 7, 1) END AS middle,
        CASE death_date_unknown
            WHEN 'day' THEN last_day(starts) ELSE make_date(year(starts), 12, 31)
        END AS ends
    FROM possible_people
    WHERE death_date_unknown IS NOT NULL
),
care_days AS (
    SELECT patient, known AS day FROM care SEMI JOIN partial_deaths USING (patient)
    UNION ALL
    SELECT patient, ends::DATE FROM stays
),
estimated_deaths AS (
    -- An unknown day is the 15th and an unknown month 1 July, but never before the last care in that period.
    SELECT partial_deaths.patient, greatest(min(middle), max(day)) AS death_date
    FROM partial_deaths
    LEFT JOIN care_days ON care_days.patient = partial_deaths.patient AND day BETWEEN starts AND ends
    GROUP BY ALL
)
SELECT patient, coalesce(patient_id, patient::VARCHAR) AS patient_id, sex, sex_known, birth_known,
    coalesce(birth_date, birth_from_age) AS birth_date,
    coalesce(stated.death_date, estimated_deaths.death_date) AS death_date
FROM everyone
LEFT JOIN (SELECT DISTINCT * FROM staged_ids) USING (patient)
LEFT JOIN stated USING (patient)
LEFT JOIN estimated_deaths USING (patient)
