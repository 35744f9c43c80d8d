-- `judged_results` has one row per item and stay: the last value that was stored by discharge. So a stay's results
-- are known when its diagnoses are. Outside stays it has one row per item and day. These give tokens.
-- `usable_results` has every value on its own day. `result_fates` says what became of each row.
CREATE MACRO unit_name(written) AS lower(trim(coalesce(written, '')));

CREATE VIEW linked_results AS
WITH nameless AS (
    -- A result that names no admission joins the stay in which its specimen was taken, if there is one.
    SELECT taken.patient, moment, stay
    FROM (SELECT DISTINCT patient, moment FROM keyed_results WHERE stay_key IS NULL) AS taken
    ASOF JOIN (FROM merged_stays WHERE inpatient) AS stays ON stays.patient = taken.patient AND moment >= admitted
    WHERE moment <= ends
),
linked AS (
    SELECT keyed_results.*, stay
    FROM keyed_results LEFT JOIN stay_links USING (patient, stay_key)
    WHERE stay_key IS NOT NULL
    UNION ALL
    SELECT keyed_results.*, stay
    FROM keyed_results LEFT JOIN nameless USING (patient, moment)
    WHERE stay_key IS NULL
)
SELECT linked.*, concept, greatest(moment, stored) AS learned, CASE
    WHEN moment < first_possible_day THEN 'before_birth'
    WHEN stay IS NULL AND stay_key IS NOT NULL THEN 'unknown_admission'
    WHEN NOT coalesce(isfinite(value), false) THEN 'no_value'
    WHEN stored IS NULL THEN 'no_storage_time'
END AS unusable
FROM linked
JOIN (SELECT entry, concept FROM entry_concepts WHERE concept IS NOT NULL) USING (entry)
LEFT JOIN births USING (patient);

CREATE VIEW usable_results AS
SELECT patient, stay, moment::DATE AS day, learned::DATE AS known, nullif(learned, known) AS known_at, concept, value,
    unit_name(unit) AS unit
FROM linked_results
WHERE unusable IS NULL;

CREATE TABLE judged_results AS
WITH judged AS (
    SELECT linked_results.*, coalesce(unusable, CASE
        WHEN is_stray(stay) THEN 'taken_outside_stays'
        WHEN learned > ends THEN 'stored_after_discharge'
    END) AS dropped
    FROM linked_results LEFT JOIN merged_stays USING (stay)
),
keyed AS (
    SELECT * REPLACE (
        if(dropped IS NULL, patient, NULL) AS patient, if(dropped IS NULL, stay, NULL) AS stay,
        if(dropped IS NULL, concept, NULL) AS concept
    ), if(dropped IS NULL AND stay IS NULL, moment::DATE, NULL) AS own_day
    FROM judged
)
-- The last specimen wins, then the last stored, then the highest value, so that row order decides nothing.
SELECT dropped, patient, stay, own_day, concept, min(input) AS input, count(*) AS rows,
    max(CASE WHEN dropped IS NULL THEN
        {moment: moment, learned: learned, value: value, unit: unit, by_time: stay_key IS NULL AND stay IS NOT NULL}
    END) AS latest
FROM keyed
GROUP BY dropped, patient, stay, own_day, concept, if(dropped IS NULL, NULL, input);

CREATE TABLE result_fates AS
SELECT input, dropped AS reason, false AS kept,
    dropped IN ('before_birth', 'unknown_admission') AS fault, rows
FROM judged_results WHERE dropped IS NOT NULL
UNION ALL
SELECT input, if(stay IS NULL, 'not_last_on_its_day', 'not_last_in_its_stay'), false, false,
    sum(rows - 1)::BIGINT
FROM judged_results WHERE dropped IS NULL GROUP BY ALL
UNION ALL
SELECT input, if(latest.by_time, 'taken_during_a_stay', 'kept'), true, false, count(*)
FROM judged_results WHERE dropped IS NULL GROUP BY ALL
