-- One row per label, per split, and for all samples. `patients` counts those who meet each count or have each measure.
-- In `samples`, a measure is [mean, standard deviation, samples that have it, quartiles].
WITH flagged AS (
    SELECT *, true AS n_patients, label = 1 AS n_cases, label = 0 AS n_controls, event_kind = 'censored' AS n_censored,
        event_kind = 'death' AS n_deaths, sex = 'F' AS n_women, sex IS NULL AS n_sex_unknown,
        COLUMNS(['age', 'index_year', 'visits', 'codes', 'history_years', 'event_days']) AS 'm_\0'
    FROM described_patients
),
grouped AS (
    SELECT *, unnest([coalesce(['controls', 'cases'][label + 1], 'censored'), split, 'all']) AS name FROM flagged
),
by_sample AS (
    SELECT name, count(nullif(COLUMNS('^n_(.+)'), false)) AS '\1',
        [avg(COLUMNS('^m_(.+)')), stddev_pop(COLUMNS('^m_(.+)')), count(COLUMNS('^m_(.+)'))]
            || coalesce(quantile_cont(COLUMNS('^m_(.+)'), [0.25, 0.5, 0.75]), []) AS '\1'
    FROM grouped
    GROUP BY name
),
by_patient AS (
    SELECT name, count(nullif(COLUMNS(* EXCLUDE (name, patient_id)), false)) AS '\0'
    FROM (
        SELECT name, patient_id, bool_or(COLUMNS('^n_(.+)')) AS '\1', bool_or(COLUMNS('^m_(.+)') IS NOT NULL) AS '\1'
        FROM grouped
        GROUP BY name, patient_id
    )
    GROUP BY name
)
SELECT name, by_sample AS samples, by_patient AS patients FROM by_sample JOIN by_patient USING (name)
