-- One row per input and moment at which a record names no stay, or one that is over, but falls within one,
-- in the inputs that are linked by time. A record often has a date where its stay has times, or the reverse, so
-- days are compared. Only a record with a time after that of the discharge is left outside.
CREATE TABLE timed_links AS
WITH unlinked AS (
    SELECT DISTINCT patient, input, moment
    FROM staged_contacts
    LEFT JOIN stay_links USING (patient, stay_key)
    WHERE input IN getvariable('inputs_linked_by_time') AND coalesce(moment::DATE > last_day, true)
)
SELECT unlinked.patient, input, moment, stay, admitted::DATE AS first_day, ends::DATE AS last_day, known_at
FROM unlinked
JOIN merged_stays AS stays ON stays.patient = unlinked.patient AND moment::DATE BETWEEN admitted::DATE AND ends::DATE
WHERE moment <= ends OR ends = ends::DATE
QUALIFY row_number() OVER (
    PARTITION BY unlinked.patient, input, moment ORDER BY moment BETWEEN admitted AND ends DESC, stay
) = 1
