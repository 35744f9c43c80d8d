-- One row per coded event. A cancelled one stays, with its date: before that day nobody knew.
CREATE VIEW events AS
SELECT patient, stay, day, known, concept, cancelled
FROM placed_records
WHERE dropped IS NULL
