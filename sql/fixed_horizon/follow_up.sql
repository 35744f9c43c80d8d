-- One row per patient with an index date: since when and until when the source would show an outcome.
CREATE TABLE follow_up AS
WITH stated AS (
    SELECT patient,
        bool_or(covers) AS is_observed, min(starts) FILTER (covers) AS starts,
        max(coalesce(ends, DATE '9999-12-31')) FILTER (covers) AS ends
    FROM (
        SELECT *, coalesce(starts <= index_date, true) AND coalesce(ends >= index_date, true) AS covers
        FROM periods JOIN index_dates USING (patient)
    )
    GROUP BY patient
),
recorded AS (
    SELECT patient, min(day) FILTER (known <= index_date) AS first_day, max(known) AS last_day
    FROM (SELECT patient, day, known FROM care UNION ALL SELECT patient, admitted::DATE, ends::DATE FROM stays)
    JOIN index_dates USING (patient)
    GROUP BY patient
)
SELECT patient, index_date, coalesce(is_observed, true) AS is_observed,
    coalesce(starts, first_day) AS observed_from,
    least(
        ends,
        getvariable('source_end')::DATE,
        -- A source with no end of its own follows each patient to their last record, or their death.
        CASE WHEN ends IS NULL OR ends = DATE '9999-12-31' THEN (
            greatest(last_day, death_date) + to_months(getvariable('months_after_last_record')::INTEGER)
        )::DATE END,
        -- With a temporal test split, training sees nothing from the cut-off on.
        CASE WHEN split != 'test' THEN getvariable('test_from')::DATE - 1 END
    ) AS observed_until
FROM index_dates
JOIN patients USING (patient)
JOIN splits USING (patient)
LEFT JOIN stated USING (patient)
LEFT JOIN recorded USING (patient)
