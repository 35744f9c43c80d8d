-- One row per patient with an index date that forecasting may know of.
CREATE VIEW whole_index_dates AS
SELECT patient, list_sort(list_distinct(list(index_date))) AS index_dates
FROM samples, last_seen
WHERE index_date <= last_seen
GROUP BY patient
