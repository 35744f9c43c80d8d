-- Where days are visits, only inpatient stays merge, and `other_visits` has one row for each of the rest.
CREATE VIEW merging_rows AS FROM stay_rows WHERE inpatient;

CREATE TABLE other_visits AS
SELECT patient, stay_key, min(admitted) AS opens, max(greatest(admitted, discharged)) AS closes
FROM stay_rows
WHERE NOT inpatient
GROUP BY patient, stay_key, CASE WHEN stay_key IS NULL THEN admitted END
