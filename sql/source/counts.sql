-- What the report says of the source. Each table adds up over shards.
CREATE TABLE record_counts AS
SELECT input, day,
    coalesce(dropped, CASE WHEN cancelled IS NOT NULL THEN 'cancelled' END) AS dropped,
    sum(len(concepts)) AS rows
FROM contacts
GROUP BY ALL;

CREATE TABLE unmapped_drugs AS
WITH unmapped AS (
    SELECT entry, coalesce(text, '(no name)') AS name
    FROM entry_concepts JOIN entries USING (entry)
    WHERE unread = 'unclassed_drug'
)
SELECT name, count(*) AS rows, count(DISTINCT patient) AS patients
FROM (
    SELECT patient, unnest(entries) AS entry FROM staged_contacts
    WHERE input IN getvariable('inputs_with_products')
)
JOIN unmapped USING (entry)
GROUP BY name;

CREATE TABLE source_measurements AS
WITH lives AS (
    SELECT sum(codes) FILTER (day > death_date) AS after_death, sum(codes) AS events
    FROM (SELECT patient, day, len(concepts) AS codes FROM care WHERE gives_tokens)
    JOIN patients USING (patient)
)
SELECT 'stays_ending_before_start' AS name, count_if(discharged < admitted) AS numerator,
    count(*) AS denominator FROM stay_rows
UNION ALL SELECT 'stays_without_discharge', count_if(discharged IS NULL), count(*) FROM stay_rows
UNION ALL SELECT 'stays_overlapping', count(*) - (SELECT count(DISTINCT stay) FROM stay_parts), count(*)
FROM merging_rows
-- A death has a date but no time, so an admission later on that day is not after it.
UNION ALL SELECT 'stays_after_death', count_if(admitted::DATE > death_date), count(*)
FROM merged_stays JOIN patients USING (patient)
UNION ALL SELECT 'events_after_death', after_death, events FROM lives
UNION ALL SELECT 'events_before_birth', sum(rows) FILTER (dropped = 'before_birth'), sum(rows)
FROM record_counts
UNION ALL SELECT 'stays_before_birth', count(*) - (SELECT count(*) FROM possible_stays), count(*)
FROM staged_stays
UNION ALL SELECT 'patients_without_sex', count_if(sex IS NULL), count(*) FROM patients
UNION ALL SELECT 'patients_without_birth_date', count_if(birth_date IS NULL), count(*) FROM patients
