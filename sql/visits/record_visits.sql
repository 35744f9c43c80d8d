-- One row per visit in a patient's record, with its tokens, the sparse ones included. Each stands once.
CREATE TABLE record_visits AS
WITH listed AS (
    SELECT visit, list_sort(list_distinct(list(token))) AS tokens
    FROM visit_events
    JOIN concept_tokens USING (concept)
    GROUP BY visit
)
SELECT patient, visit, first_day, tokens FROM visits LEFT JOIN listed USING (visit)
