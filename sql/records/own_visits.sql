-- One row per visit in the whole records, which go on after a fixed-horizon task's index dates.
CREATE TABLE whole_visits AS FROM visits_of('whole_care');

CREATE VIEW whole_index_dates AS
SELECT patient, list_sort(list_distinct(list(index_date))) AS index_dates
FROM samples, last_seen
WHERE index_date <= last_seen
GROUP BY patient
