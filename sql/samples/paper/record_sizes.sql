-- One row per patient with a visit, with their number over the whole record.
CREATE TABLE record_sizes AS SELECT timeline AS patient, count(*) AS visits FROM record_visits GROUP BY timeline
