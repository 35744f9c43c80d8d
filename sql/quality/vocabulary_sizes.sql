-- One row per coding system in the vocabulary.
SELECT split_part(code, '/', 1) AS system, count(*) AS tokens, sum("count")::BIGINT AS uses
FROM vocabulary_file
GROUP BY system
ORDER BY system
