-- One row per fate of the source's events in this task.
SELECT reason, sum(rows) FROM all_event_fates GROUP BY reason HAVING sum(rows) > 0
