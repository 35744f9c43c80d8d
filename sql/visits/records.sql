-- One row per group of records in a visit that pretraining reads. The visit's tokens are listed from these.
CREATE VIEW visit_records AS SELECT visit, concepts FROM records_in('known_care', 'record_visits')
