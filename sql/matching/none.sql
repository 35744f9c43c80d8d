-- One row per eligible patient, with the whole history.
CREATE TABLE matched AS SELECT patient, length FROM all_candidates WHERE rule IS NULL
