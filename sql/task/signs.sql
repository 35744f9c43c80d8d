-- One row per event that bears on a label. A cause of death is dated on the day of death.
CREATE TABLE signs AS
SELECT patient, stay, cancelled, codes, is_outcome, excludes, bars_control, is_removed,
    CASE role WHEN 'cause_of_death' THEN coalesce(death_date, day) ELSE day END AS day,
    CASE role WHEN 'cause_of_death' THEN coalesce(death_date, day) ELSE known END AS known
FROM events
JOIN meanings USING (concept)
JOIN patients USING (patient)
WHERE is_outcome OR excludes OR bars_control
