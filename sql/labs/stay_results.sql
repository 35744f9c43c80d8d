-- `results` has one row per stay and laboratory item: the last value that was stored by discharge. So a
-- stay's results are known when its diagnoses are. `result_fates` says what became of every row.
CREATE TABLE judged_results AS
WITH nameless AS (
    -- A result that names no admission joins the stay in which its specimen was taken, if there is one.
    SELECT taken.patient, moment, stay
    FROM (SELECT DISTINCT patient, moment FROM staged_results WHERE stay_key IS NULL) AS taken
    ASOF JOIN stays ON stays.patient = taken.patient AND moment >= admitted
    WHERE moment <= ends
),
linked AS (
    SELECT staged_results.*, stay
    FROM staged_results LEFT JOIN stay_links USING (patient, stay_key)
    WHERE stay_key IS NOT NULL
    UNION ALL
    SELECT staged_results.*, stay
    FROM staged_results LEFT JOIN nameless USING (patient, moment)
    WHERE stay_key IS NULL
),
judged AS (
    SELECT linked.*, CASE
        WHEN item IS NULL THEN 'an item that is not a whole number'
        WHEN stay IS NULL AND stay_key IS NOT NULL THEN 'names an admission that is not in the source'
        WHEN stay IS NULL THEN 'names no admission, and was taken outside any stay'
        WHEN NOT coalesce(isfinite(value), false) THEN 'no numeric value'
        WHEN stored IS NULL THEN 'no time of storage'
        WHEN greatest(moment, stored) > ends THEN 'stored after discharge'
    END AS dropped
    FROM linked LEFT JOIN stays USING (stay)
)
-- The last specimen wins, then the last stored, then the highest value, so that row order decides nothing.
SELECT dropped, stay, item, min(input) AS input, count(*) AS rows,
    max(CASE WHEN dropped IS NULL THEN
        {moment: moment, stored: stored, value: value, unit: unit, by_time: stay_key IS NULL}
    END) AS latest
FROM (
    SELECT * REPLACE (if(dropped IS NULL, stay, NULL) AS stay, if(dropped IS NULL, item, NULL) AS item) FROM judged
)
GROUP BY dropped, stay, item, if(dropped IS NULL, NULL, input);

CREATE VIEW results AS
SELECT stay, item, lower(trim(coalesce(latest.unit, ''))) AS unit, latest.value AS value
FROM judged_results
WHERE dropped IS NULL;

CREATE TABLE result_fates AS
SELECT input, dropped AS reason, false AS kept,
    dropped IN ('an item that is not a whole number', 'names an admission that is not in the source') AS fault, rows
FROM judged_results WHERE dropped IS NOT NULL
UNION ALL
SELECT input, 'not the last result of its item in its stay', false, false, sum(rows - 1)::BIGINT
FROM judged_results WHERE dropped IS NULL GROUP BY input
UNION ALL
SELECT input, if(latest.by_time, 'names no admission, but was taken during a stay', 'kept'), true, false, count(*)
FROM judged_results WHERE dropped IS NULL GROUP BY ALL
