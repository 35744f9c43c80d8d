-- A result counts wherever it was taken, and alone makes someone a patient.
CREATE MACRO is_stray(stay) AS false;

CREATE VIEW tested_patients AS SELECT patient FROM staged_results
