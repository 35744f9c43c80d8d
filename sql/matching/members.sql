-- One row per patient in the task. Fine-tuning patients are dealt into folds label by label.
CREATE TABLE members AS
SELECT patient, matched.length, CASE WHEN split = 'finetune' THEN
    (row_number() OVER (PARTITION BY split ORDER BY label, draw('fold', patient_id), patient_id) - 1)
    % getvariable('folds')
END AS fold
FROM matched
JOIN all_candidates USING (patient);

UPDATE all_candidates
SET rule = CASE label WHEN 1 THEN 'unmatched_case' ELSE 'unmatched_control' END
WHERE rule IS NULL AND patient NOT IN (SELECT patient FROM members)
