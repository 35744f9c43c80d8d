-- `part_keys_in` gives one row per group of records in some visits, with when its part became known and was cancelled.
-- The ordinary records of a window that no sample falls in count as known together, on its last day.
CREATE MACRO part_keys_in(chosen) AS TABLE
WITH marked AS (SELECT *, stay IS NOT NULL OR visit IN (FROM cut_windows) AS is_cut FROM query_table(chosen))
SELECT visit, if(is_apart, known, last_day) AS known, if(is_apart, known_at, NULL) AS known_at, cancelled, concepts
FROM (SELECT *, is_cut OR known > last_day OR cancelled IS NOT NULL AS is_apart FROM records_in('timelines', 'marked'))
