-- One row per record with a readable code. A record of a stay is placed on the day of admission, but
-- is `known` only from discharge. `dropped` says why a record is no event.
CREATE VIEW placed_records AS
WITH linked AS (
    SELECT records.patient, input, concept, quantity, records.moment::DATE AS dated,
        coalesce(by_key.stay, by_time.stay) AS stay,
        coalesce(by_key.first_day, by_time.first_day) AS first_day,
        coalesce(by_key.last_day, by_time.last_day) AS last_day
    FROM staged_records AS records
    JOIN (SELECT entry, input, concept FROM entry_concepts WHERE concept IS NOT NULL) USING (entry)
    LEFT JOIN stay_links AS by_key ON by_key.patient = records.patient AND by_key.stay_key = records.stay_key
    LEFT JOIN (FROM timed_links WHERE getvariable('links_by_time')) AS by_time
        ON by_time.patient = records.patient AND by_time.moment = records.moment
)
SELECT linked.patient, input, linked.concept, stay,
    coalesce(first_day, dated) AS day,
    greatest(last_day, dated) AS known,
    cancelled,
    CASE
        WHEN stay IS NULL AND dated IS NULL THEN 'names an admission that is not in the source'
        WHEN quantity < 0 THEN 'a return'
        WHEN quantity = 0 THEN 'nothing was dispensed'
    END AS dropped
FROM linked
LEFT JOIN cancellations
    ON cancellations.patient = linked.patient AND cancellations.concept = linked.concept AND cancellations.day = dated
