-- No results give tokens, so the split, which shapes their bins, has no say in what visits are formed from.
CREATE TABLE lab_care (patient BIGINT, stay INTEGER, day DATE, known DATE, known_at TIMESTAMP, concepts INTEGER[])
