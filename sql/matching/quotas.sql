-- One row per split, label and history length: how many patients get it, so that each length has the
-- same ratio of controls to cases. It reasons on counts of patients with at least a length, from the
-- longest down, since anyone who can give ten visits can also give nine.
CREATE TABLE quotas AS
WITH at_least AS (
    SELECT split, length,
        sum(count_if(label = 1)) OVER longer AS cases,
        sum(count_if(label = 0)) OVER longer AS controls,
        sum(count_if(label = 1)) OVER whole AS all_cases,
        sum(count_if(label = 0)) OVER whole AS all_controls
    FROM all_candidates
    WHERE rule IS NULL
    GROUP BY split, length
    WINDOW longer AS (PARTITION BY split ORDER BY length DESC), whole AS (PARTITION BY split)
),
matchable AS (
    -- The most cases that so many controls can match: one each, or more where cases are the majority.
    -- For a long stay both labels can lose their oldest visits, so the whole split's ratio can be kept.
    SELECT *, controls * all_cases // CASE
        WHEN getvariable('trims_cases') THEN all_controls ELSE least(all_controls, all_cases)
    END AS room
    FROM at_least
    WHERE all_cases > 0 AND all_controls > 0
),
kept AS (
    SELECT split, length, controls, CASE
        WHEN getvariable('trims_cases') THEN least(cases, room)
        ELSE cases - max(greatest(cases - room, 0)) OVER (PARTITION BY split ORDER BY length DESC)
    END AS cases
    FROM matchable
),
rationed AS (
    -- The length with the fewest controls to a case sets the ratio for all. Fractions are rounded down.
    SELECT split, length, cases, cases * first(controls) OVER scarcest // first(cases) OVER scarcest AS controls
    FROM kept
    WHERE cases > 0
    WINDOW scarcest AS (PARTITION BY split ORDER BY controls / cases, length)
)
SELECT split, label, length,
    patients - lag(patients, 1, 0) OVER (PARTITION BY split, label ORDER BY length DESC) AS quota
FROM (
    SELECT split, length, 1 AS label, cases AS patients FROM rationed
    UNION ALL
    SELECT split, length, 0, controls FROM rationed
)
QUALIFY quota > 0
