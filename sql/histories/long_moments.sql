-- One row per sample with enough visits. The others need no history.
CREATE TABLE long_moments AS
SELECT moments.* FROM moments JOIN visit_counts USING (sample) WHERE visits >= getvariable('min_visits')
