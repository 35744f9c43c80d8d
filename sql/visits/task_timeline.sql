-- The events and stays that histories are made from. Removed drugs are not events here, so they open no
-- window. That can only lower the number of visits, so patients who already have too few are left out.
CREATE TABLE record_sizes AS SELECT patient, count(*) AS visits FROM record_visits GROUP BY patient;
CREATE TABLE long_records AS SELECT patient FROM record_sizes WHERE visits >= getvariable('min_visits');

CREATE TABLE long_record_care AS FROM known_care SEMI JOIN long_records USING (patient) WHERE gives_tokens;

CREATE OR REPLACE VIEW timeline AS
FROM (
    SELECT * REPLACE (list_filter(concepts, lambda concept: NOT getvariable('is_removed')[concept]) AS concepts)
    FROM long_record_care
)
WHERE len(concepts) > 0;

CREATE OR REPLACE VIEW timeline_stays AS FROM known_stays SEMI JOIN long_records USING (patient)
