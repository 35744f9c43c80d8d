-- One row per audited code, by its place among them, with the non-test patients who have it.
WITH by_patient AS (
    SELECT word, bit_or(bits) AS in_any, bit_or(bits) FILTER (label = 1) AS in_cases,
        bit_or(bits) FILTER (label = 0) AS in_controls
    FROM held_codes
    GROUP BY patient_id, word
)
SELECT place, count(*) FILTER (in_any & mask > 0) AS patients,
    count(*) FILTER (in_cases & mask > 0) AS case_patients,
    count(*) FILTER (in_controls & mask > 0) AS control_patients
FROM by_patient
JOIN (
    SELECT place, place // 64 AS word, (2 ** (place % 64))::UBIGINT AS mask FROM range($codes) AS places(place)
) USING (word)
GROUP BY place
