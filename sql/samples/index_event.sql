-- One sample at a patient's first record of a phenotype that has none in the `clean_days` before it, or at each
-- such record. Those days must have been observed, by a source that would have shown the phenotype: someone who
-- collects metformin in the drug register's second month is not known to be new to it.
CREATE TABLE samples AS
WITH compared AS (
    SELECT *, index_date - getvariable('clean_days')::INTEGER AS clean_from,
        max(index_date) FILTER (cancelled IS NULL) OVER (
            PARTITION BY patient ORDER BY index_date ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS previous
    FROM event_days
),
clean AS (
    SELECT patient, index_date, cut
    FROM compared
    JOIN observation_at('event_days') USING (patient, index_date)
    CROSS JOIN index_period
    WHERE coalesce(previous < clean_from, true)
        AND (clean_from = index_date OR is_observed AND greatest(observed_from, starts) <= clean_from)
        AND NOT EXISTS (
            FROM event_days AS returned
            WHERE returned.patient = compared.patient AND returned.cancelled > compared.index_date
                AND returned.index_date BETWEEN clean_from AND compared.index_date - 1
        )
    QUALIFY getvariable('every') OR index_date = min(index_date) OVER (PARTITION BY patient)
)
SELECT row_number() OVER (ORDER BY patient, index_date)::INTEGER AS sample, patient, index_date,
    index_date AS known_by, cut
FROM clean
