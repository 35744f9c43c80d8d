-- One row per record with a listed code. A cause of death is dated on the day of death.
CREATE TABLE listed_records AS
WITH listed AS (SELECT DISTINCT concept, role FROM listed_concepts JOIN concepts USING (concept))
SELECT patient, stay, known_at, cancelled, concept, NULL::DOUBLE AS value, NULL::VARCHAR AS unit,
    CASE role WHEN 'cause_of_death' THEN coalesce(death_date, day) ELSE day END AS day,
    CASE role WHEN 'cause_of_death' THEN coalesce(death_date, day) ELSE known END AS known
FROM events
JOIN listed USING (concept)
JOIN patients USING (patient)
UNION ALL BY NAME
FROM measurements SEMI JOIN listed USING (concept)
