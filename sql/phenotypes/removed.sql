-- One row per concept that is a removed drug.
CREATE TABLE removed_concepts AS
SELECT DISTINCT concept FROM criterion_concepts JOIN clauses USING (criterion) WHERE use = 'removed'
