-- One row per patient with a visit. The visits are written from `trajectory_visits`.
SELECT patient_id, split, if_known(sex, sex_known, index_date) AS sex, contents
FROM (SELECT patient, list_sort(list(content)) AS contents FROM trajectory_visits GROUP BY patient)
JOIN patients USING (patient)
JOIN splits USING (patient)
JOIN record_ends USING (patient)
ORDER BY patient_id
