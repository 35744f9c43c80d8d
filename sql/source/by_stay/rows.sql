-- Every recorded stay takes part in merging.
CREATE VIEW merging_rows AS FROM stay_rows;

CREATE TABLE other_visits AS SELECT patient, stay_key, admitted AS opens, admitted AS closes FROM stay_rows LIMIT 0
