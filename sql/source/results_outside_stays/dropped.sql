-- In a source of hospital stays, a result outside them gives no token, and makes no one a patient.
CREATE MACRO is_stray(stay) AS stay IS NULL;

CREATE VIEW tested_patients AS SELECT patient FROM staged_results LIMIT 0
