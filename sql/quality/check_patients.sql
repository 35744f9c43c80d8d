-- One row: whether each patient stands once in a file, and in one split across both files.
WITH records AS (
    SELECT patient_id, split, false AS is_labelled FROM trajectories_file
    UNION ALL
    SELECT patient_id, split, true FROM labelled_file
),
patients AS (
    SELECT
        patient_id,
        min(split) <> max(split) AS in_two_splits,
        count(*) FILTER (is_labelled) AS labelled_rows,
        count(*) FILTER (NOT is_labelled) AS trajectory_rows
    FROM records
    GROUP BY patient_id
)
SELECT
    [count(*) FILTER (in_two_splits), count(*)] AS patients_in_two_splits,
    [count(*) FILTER (labelled_rows > 1 OR trajectory_rows > 1), count(*)] AS repeated_patients
FROM patients
