-- One row per eligible patient. Everyone keeps their last K visits, K being the mean of the non-test cases.
SET VARIABLE last_visits = coalesce(getvariable('last_visits'), (
    SELECT round(avg(length))::INTEGER FROM all_candidates WHERE rule IS NULL AND label = 1 AND split != 'test'
));

CREATE TABLE matched AS
SELECT patient, least(length, getvariable('last_visits')) AS length FROM all_candidates WHERE rule IS NULL
