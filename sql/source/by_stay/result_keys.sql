-- A result belongs to the stay that it names.
CREATE VIEW keyed_results AS FROM staged_results
