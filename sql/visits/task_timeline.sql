-- The events and stays that histories are made from. Removed drugs are not events here, so they open no
-- window. That can only lower the number of visits, so patients who already have too few are left out.
CREATE TABLE record_sizes AS SELECT patient, count(*) AS visits FROM record_visits GROUP BY patient;
CREATE TABLE long_records AS SELECT patient FROM record_sizes WHERE visits >= getvariable('min_visits');

CREATE OR REPLACE VIEW timeline AS
FROM known_events
SEMI JOIN long_records USING (patient)
SEMI JOIN (SELECT concept FROM concept_tokens JOIN meanings USING (concept) WHERE NOT is_removed) USING (concept);

CREATE OR REPLACE VIEW timeline_stays AS FROM known_stays SEMI JOIN long_records USING (patient)
