-- One row per patient and day on which the index event became known.
CREATE TABLE event_days AS
SELECT patient, known AS index_date, min(if(stay IS NULL, end_of(known), coalesce(known_at, end_of(known)))) AS cut,
    nullif(max(coalesce(cancelled, 'infinity')), 'infinity') AS cancelled
FROM occurrences
WHERE use = 'index'
GROUP BY ALL
