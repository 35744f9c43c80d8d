-- One row per label and per split. A measure is [patients who have it, mean, standard deviation].
SELECT
    if(grouping(label) = 0, ['controls', 'cases'][label + 1], split) AS name,
    count(*) AS patients,
    count(*) FILTER (label = 1) AS cases,
    count(*) FILTER (label = 0) AS controls,
    count(*) FILTER (event_kind = 'censored') AS censored,
    count(*) FILTER (event_kind = 'death') AS deaths,
    count(*) FILTER (sex = 'F') AS women,
    count(*) FILTER (sex IS NULL) AS sex_unknown,
    [count(COLUMNS(['age', 'index_year', 'visits', 'codes', 'history_years', 'event_days'])),
     avg(COLUMNS(['age', 'index_year', 'visits', 'codes', 'history_years', 'event_days'])),
     stddev_pop(COLUMNS(['age', 'index_year', 'visits', 'codes', 'history_years', 'event_days']))] AS '\0'
FROM described_patients
GROUP BY GROUPING SETS ((label), (split))
