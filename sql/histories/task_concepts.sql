-- One row per concept that histories may hold. Removed drugs are not among them.
CREATE TABLE task_concepts AS
FROM (SELECT concept FROM concepts UNION SELECT concept FROM lab_concepts)
ANTI JOIN removed_concepts USING (concept)
