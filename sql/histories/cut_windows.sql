-- One row per window that a sample falls in.
CREATE TABLE cut_windows AS
SELECT DISTINCT visit
FROM long_moments
ASOF JOIN visits ON visits.timeline = long_moments.timeline AND cut > opens_at
WHERE cut < end_of(last_day)
