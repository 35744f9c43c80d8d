-- One row per usable result, on its own day, for phenotypes.
CREATE VIEW placed_measurements AS FROM usable_results
