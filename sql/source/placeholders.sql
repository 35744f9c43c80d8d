-- Dates that stand for "none" or "not known", where only the patient's other dates show it.

-- A discharge in 2099 would swallow every later stay. It counts as no discharge.
CREATE MACRO possible_discharge(admitted, discharged) AS CASE
    WHEN discharged - admitted <= to_days(getvariable('longest_stay_days'))
        AND year(discharged) <= getvariable('last_plausible_year') THEN discharged
END;

-- One row per staged row of people. Dates in the future may be shifted ones. They are placeholders if a
-- birth follows all of the patient's records, or a death follows the last by more than twenty years.
-- A death before birth is a placeholder too.
CREATE TABLE judged_people AS
WITH in_the_future AS (
    SELECT patient FROM staged_people
    WHERE greatest(birth_date, death_date) > current_date AND is_on_the_calendar(greatest(birth_date, death_date))
),
last_years AS (
    SELECT patient, year(max(moment)) AS last_year
    FROM (
        SELECT patient, admitted AS moment FROM staged_stays
        UNION ALL SELECT patient, moment FROM staged_contacts
        UNION ALL SELECT patient, moment FROM staged_results
    )
    RIGHT JOIN in_the_future USING (patient)
    GROUP BY patient
),
judged AS (
    SELECT staged_people.*,
        if(last_years.patient IS NOT NULL, coalesce(last_year, year(current_date)), NULL) AS seen_until,
        coalesce(birth_date > current_date AND year(birth_date) > seen_until, false) AS has_false_birth
    FROM staged_people LEFT JOIN last_years USING (patient)
),
born AS (SELECT patient, min(birth_date) AS born FROM judged WHERE NOT has_false_birth GROUP BY patient)
SELECT judged.* EXCLUDE (seen_until), coalesce(
    death_date > current_date AND year(death_date) > seen_until + 20 OR year(death_date) < year(born), false
) AS has_false_death
FROM judged LEFT JOIN born USING (patient);

CREATE VIEW possible_people AS
SELECT * EXCLUDE (has_false_birth, has_false_death) REPLACE (
    if(has_false_birth, NULL, birth_date) AS birth_date,
    if(has_false_death, NULL, death_date) AS death_date,
    if(has_false_death, NULL, death_date_unknown) AS death_date_unknown
)
FROM judged_people;

CREATE VIEW placeholder_counts AS
SELECT input, count(*) FROM (
    SELECT input FROM judged_people WHERE has_false_birth OR has_false_death
    UNION ALL
    SELECT input FROM staged_stays
    WHERE admitted IS NOT NULL AND discharged IS NOT NULL AND possible_discharge(admitted, discharged) IS NULL
)
GROUP BY input
