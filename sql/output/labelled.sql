-- One row per patient in the task.
SELECT patients.patient_id, split, sex, visit_dates,
    list_transform(visit_dates, lambda day: age_on(day, birth_date)::FLOAT) AS visit_ages,
    visit_tokens AS visit_codes,
    histories.index_date, age_on(histories.index_date, birth_date)::FLOAT AS age, label, fold, event_days, event_kind
FROM histories
JOIN patients USING (patient)
JOIN candidates USING (patient)
JOIN cuts USING (patient)
ORDER BY patients.patient_id
