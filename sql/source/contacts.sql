-- One row per group of codes that a patient got together. The codes of a stay are placed on the day of
-- admission, but are `known` only from discharge. `known_at` is the time on that day, where the source
-- gives one. `dropped` says why a row holds no events. It is read once.
CREATE VIEW placed_contacts AS
WITH candidates AS NOT MATERIALIZED (
    -- In inputs that are linked by time, a record that is dated after the visit that it names is not part of it.
    SELECT staged.*, staged.moment::DATE AS dated, by_key, by_time, opens, closes, first_possible_day,
        by_key.stay IS NOT NULL
            AND NOT coalesce(dated > by_key.last_day AND staged.input IN getvariable('inputs_linked_by_time'), false)
            AS is_in_named_stay,
        NOT is_in_named_stay AND opens IS NOT NULL AND coalesce(dated <= closes::DATE, true) AS is_in_other_visit
    FROM read_contacts AS staged
    LEFT JOIN stay_links AS by_key ON by_key.patient = staged.patient AND by_key.stay_key = staged.stay_key
    LEFT JOIN other_visits ON other_visits.patient = staged.patient AND other_visits.stay_key = staged.stay_key
    LEFT JOIN timed_links AS by_time
        ON by_time.patient = staged.patient AND by_time.input = staged.input AND by_time.moment = staged.moment
    LEFT JOIN births ON births.patient = staged.patient
),
placed AS NOT MATERIALIZED (
    SELECT *,
        CASE WHEN is_in_named_stay THEN by_key.stay WHEN NOT is_in_other_visit THEN by_time.stay END AS stay,
        stay IS NOT NULL AND NOT is_for_lists AS goes_with_stay,
        CASE WHEN goes_with_stay THEN if(is_in_named_stay, by_key.first_day, by_time.first_day) END AS first_day,
        CASE WHEN goes_with_stay THEN if(is_in_named_stay, by_key.last_day, by_time.last_day) END AS last_day,
        if(is_in_named_stay, by_key.known_at, by_time.known_at) AS stay_known_at,
        -- An onset of years ago was not known before the visit that noted it, nor a visit's diagnosis at its start.
        CASE
            WHEN is_for_lists OR NOT is_in_other_visit THEN moment
            WHEN greatest(moment, opens)::DATE = closes::DATE THEN greatest(moment, closes)
            ELSE greatest(moment, opens)
        END AS learned
    FROM candidates
),
linked AS NOT MATERIALIZED (
    SELECT patient, input, gives_tokens, dated, stay,
        coalesce(first_day, learned::DATE) AS day,
        greatest(last_day, learned::DATE) AS known,
        CASE WHEN known = last_day THEN stay_known_at ELSE nullif(learned, known) END AS known_time,
        concepts,
        CASE
            WHEN dated < first_possible_day THEN 'before_birth'
            WHEN day IS NULL THEN 'unknown_admission'
            WHEN direction < 0 THEN 'returned'
            WHEN direction = 0 THEN 'nothing_dispensed'
        END AS dropped
    FROM placed
),
standing AS (
    SELECT linked.* REPLACE (CASE
        WHEN dropped IS NULL AND returned IS NOT NULL
            THEN list_filter(concepts, lambda concept: NOT list_contains(returned, concept))
        ELSE concepts
    END AS concepts)
    FROM linked
    LEFT JOIN (
        SELECT patient, day AS dated, list(concept) AS returned FROM cancellations GROUP BY ALL
    ) USING (patient, dated)
)
SELECT patient, input, gives_tokens, stay, day, known, known_time AS known_at, concepts,
    NULL::DATE AS cancelled, dropped
FROM standing
WHERE len(concepts) > 0
UNION ALL
-- A cancelled dispensing gets a row of its own, with that date: until then it stood.
SELECT patient, input, true, NULL, day, day, NULL, [concept], cancelled, NULL
FROM cancellations
