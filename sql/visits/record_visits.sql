-- One row per visit in a patient's record, with its tokens, the sparse ones included.
CREATE TABLE record_visits AS
WITH listed AS (
    SELECT visit, tokens_in(concepts) AS tokens
    FROM (
        SELECT visit, list(concept) AS concepts
        FROM (SELECT visit, unnest(concepts) AS concept FROM visit_care)
        GROUP BY visit
    )
)
SELECT patient, visit, first_day, tokens FROM listed RIGHT JOIN visits USING (visit)
