-- One row: whether each patient's three lists describe the same visits.
WITH records AS (
    SELECT len(visit_dates) AS dates, len(visit_ages) AS ages, visits, has_empty_visit, false AS may_be_empty
    FROM trajectories_file JOIN trajectories_sizes USING (file_row_number)
    UNION ALL
    SELECT len(visit_dates), len(visit_ages), visits, has_empty_visit, $min_visits = 0
    FROM labelled_file JOIN labelled_sizes USING (file_row_number)
)
SELECT
    [count(*) FILTER (NOT coalesce(dates = visits AND dates = ages, false)), count(*)] AS unequal_lists,
    [count(*) FILTER (visits = 0 AND NOT may_be_empty OR has_empty_visit), count(*)] AS empty_visits
FROM records
