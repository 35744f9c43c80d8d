-- `visits` has one row per stay, and `visit_events` one per event in a stay.
CREATE OR REPLACE TABLE visits AS
SELECT patient, stay AS visit, admitted::DATE AS first_day, ends::DATE AS last_day
FROM timeline_stays;

CREATE OR REPLACE VIEW visit_events AS
SELECT stay AS visit, concept, known FROM timeline WHERE stay IS NOT NULL
