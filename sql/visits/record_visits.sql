-- One row per visit in a patient's record, with its tokens, the sparse ones included. Each stands once.
CREATE TABLE record_visits AS
WITH listed AS (
    SELECT visit, list_sort(list_distinct(flatten(list_select(getvariable('tokens_of'), concepts)))) AS tokens
    FROM (
        SELECT visit, list(concept) AS concepts FROM (SELECT visit, unnest(concepts) AS concept FROM visit_care) GROUP BY visit
    )
)
SELECT patient, visit, first_day, tokens FROM visits LEFT JOIN listed USING (visit)
