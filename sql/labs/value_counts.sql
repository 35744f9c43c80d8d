-- One row per item, unit and value, with the stays that end on it. It adds up over shards.
-- Test patients never shape an edge, and neither does a stay that ended after a fixed index date.
CREATE TABLE value_counts AS
SELECT item, unit, value, count(*) AS stays
FROM results
SEMI JOIN (FROM known_stays JOIN splits USING (patient) WHERE split != 'test') USING (stay)
GROUP BY ALL
