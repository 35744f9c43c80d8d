-- At a fixed index date, only the records that are known and standing open windows.
CREATE VIEW timelines AS
SELECT timeline, task_care.*
FROM task_care JOIN (FROM moments WHERE sample = timeline) USING (patient)
WHERE is_known(known, known_at, cancelled, known_by, cut)
