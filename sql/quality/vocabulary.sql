-- One row per token: what users' expectations read.
SELECT code, "count", patients, description FROM vocabulary_file
