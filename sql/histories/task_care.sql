-- One row per group of records with something that histories may hold. So a removed drug opens no window.
CREATE VIEW task_care AS
SELECT token_care.*
FROM token_care, flags_of('task_concepts')
WHERE has_any(concepts, flags) AND coalesce(cancelled > known, true)
