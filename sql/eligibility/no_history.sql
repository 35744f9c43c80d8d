-- Removes patients with no usable code by the index date
CREATE TABLE no_history AS
SELECT sample FROM samples ANTI JOIN lengths USING (sample)
