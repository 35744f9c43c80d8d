-- One row per sample: whether the outcome comes after the index date and by the end of the target visit.
-- One occurrence makes one case. A diagnosis is known from discharge, so if its stay is still going on when the
-- next window opens, that window brings it, and the earlier one does not.
CREATE TABLE labels AS
WITH cases AS (
    SELECT max(sample) AS sample
    FROM samples JOIN (FROM occurrences WHERE use = 'outcome') AS outcomes USING (patient)
    WHERE NOT is_known(known, known_at, NULL::DATE, known_by, cut) AND coalesce(cancelled > last_day, true)
        -- A window holds the stays that begin in it.
        AND if(closes_at IS NULL, day <= last_day, is_known(known, known_at, NULL::DATE, last_day, closes_at))
    GROUP BY patient, outcomes.stay, day, known, known_at, cancelled
)
SELECT sample, (sample IN (FROM cases))::TINYINT AS label, first_day AS target_date,
    NULL::INTEGER AS event_days, NULL::VARCHAR AS event_kind
FROM samples
