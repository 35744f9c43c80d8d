-- One row per patient. A hash of the seed and the id alone gives 70% pretrain, 20% finetune and 10% test,
-- so a patient has the same split in every task, whoever else is in the source.
CREATE TABLE splits AS
WITH drawn AS (
    SELECT patient, index_date, draw('split', patient_id) AS share
    FROM patients LEFT JOIN index_dates USING (patient)
)
SELECT patient, CASE
    WHEN getvariable('is_scoring') OR index_date >= getvariable('test_from')::DATE THEN 'test'
    WHEN share < 0.7 THEN 'pretrain'
    WHEN share < 0.9 THEN 'finetune'
    -- With a temporal test split, the last tenth is shared out in the same proportion.
    WHEN getvariable('test_from') IS NOT NULL
        THEN CASE WHEN share < 0.9 + 0.07 / 0.9 THEN 'pretrain' ELSE 'finetune' END
    ELSE 'test'
END AS split
FROM drawn
