-- One row per group of records of a followed patient. Each has the day on which it became known, so that a visit can
-- be cut at any moment. They are written with their `kept_tokens`, as one row per patient who has any.
SELECT place, coalesce(known_at::DATE, known) AS record_dates, first_day AS visit_dates, concepts
FROM records_in('whole_care', 'whole_visits')
JOIN (SELECT patient AS timeline, place FROM followed_patients) USING (timeline)
ORDER BY place, record_dates, visit_dates
