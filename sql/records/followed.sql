-- One row per patient outside the test split who is followed, with their place in `records.parquet`.
CREATE TABLE followed_patients AS
WITH followed AS (
    SELECT patient, list_sort(list({'starts': starts, 'ends': ends})) AS spans
    FROM (
        SELECT patient, greatest(own_periods.starts, DATE '0001-01-01') AS starts,
            least(own_periods.ends, record_period.ends, last_seen) AS ends
        FROM own_periods SEMI JOIN counted_patients USING (patient), record_period, last_seen
    )
    WHERE starts <= ends
    GROUP BY patient
)
SELECT patient, (row_number() OVER (ORDER BY patient_id) - 1)::INTEGER AS place, patient_id, split,
    if_known(sex, sex_known, last_seen) AS sex, if_known(greatest(sex_known, DATE '0001-01-01'), sex_known, last_seen) AS sex_known,
    if_known(birth_date, birth_known, last_seen) AS birth_date,
    if_known(greatest(birth_known, DATE '0001-01-01'), birth_known, last_seen) AS birth_known,
    if_known(death_date, death_date, last_seen) AS death_date, coalesce(index_dates, []) AS index_dates,
    [span.starts FOR span IN spans] AS followed_from, [span.ends FOR span IN spans] AS followed_until,
    starts AS complete_from, days_after_record
FROM followed
JOIN patients USING (patient)
JOIN splits USING (patient)
LEFT JOIN whole_index_dates USING (patient), record_period, last_seen
