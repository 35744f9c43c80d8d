-- One row per patient with an inpatient stay. The last is the target, and its length gives the label.
CREATE TABLE targets AS
SELECT patient, (epoch(ends - admitted) > 86400 * getvariable('long_stay_days'))::TINYINT AS label,
    stay AS target_visit, admitted::DATE AS target_date,
    has_length AND coalesce(admitted::DATE <= death_date, true) AS has_possible_times
FROM timeline_stays
JOIN patients USING (patient)
WHERE inpatient
QUALIFY stay = max(stay) OVER (PARTITION BY patient)
