-- One row per sample, with the timeline that it is cut from. A patient's samples can share one until a dispensing is
-- returned. A sample that falls inside a stay needs its own, without that stay.
CREATE TABLE moments AS
WITH upset AS (
    SELECT sample, count_if(cancelled <= known_by) AS returned,
        bool_or(NOT is_known(known, known_at, NULL::DATE, known_by, cut)) AS is_waiting
    FROM (FROM token_care WHERE known > day OR known_at > day OR cancelled IS NOT NULL)
    JOIN samples USING (patient)
    WHERE day <= known_by
    GROUP BY sample
)
SELECT sample, patient, known_by, cut,
    max(sample) OVER (PARTITION BY patient, coalesce(returned, 0), CASE WHEN is_waiting THEN sample END) AS timeline
FROM samples LEFT JOIN upset USING (sample)
