-- One row per token: what users' expectations read.
SELECT code, "count", description FROM vocabulary_file
