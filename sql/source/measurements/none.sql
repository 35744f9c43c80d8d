-- No phenotype reads results, so none is stored for one.
CREATE VIEW placed_measurements AS FROM usable_results LIMIT 0
