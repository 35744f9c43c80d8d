-- No results give tokens, so there are no bins.
CREATE TABLE lab_edges (item VARCHAR, unit VARCHAR, bin INTEGER, lowest DOUBLE)
