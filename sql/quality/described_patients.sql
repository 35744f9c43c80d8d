-- One row per sample: what the report describes and, without the ids, what users' expectations read.
SELECT
    patient_id,
    sample,
    split,
    label,
    event_kind,
    event_days,
    sex,
    age::DOUBLE AS age,
    year(index_date) AS index_year,
    len(visit_dates) AS visits,
    codes::BIGINT AS codes,
    (index_date - visit_dates[1]) / 365.25 AS history_years,
    (visit_dates[-1] - visit_dates[1]) / nullif(len(visit_dates) - 1, 0) AS gap_days
FROM labelled_file
JOIN (SELECT file_row_number, codes FROM labelled_sizes) USING (file_row_number)
