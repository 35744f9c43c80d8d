-- `visits` has one row per stay, and `visit_care` one per group of events in a stay.
CREATE OR REPLACE TABLE visits AS
SELECT patient, stay AS visit, admitted::DATE AS first_day, ends::DATE AS last_day
FROM timeline_stays;

CREATE OR REPLACE VIEW visit_care AS
SELECT visit, last_day, concepts, known FROM timeline JOIN visits ON visit = stay
