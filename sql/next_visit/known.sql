-- A next-visit task looks at the whole record, so nobody has an index date beforehand.
CREATE TABLE index_dates (patient BIGINT, index_date DATE);
CREATE VIEW known_care AS FROM care WHERE cancelled IS NULL;
CREATE VIEW known_stays AS FROM stays
