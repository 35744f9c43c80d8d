-- Removes patients not drawn as controls
-- A nested case-control study. Every case stays. Within a split, the cases with a history of one length get up to
-- four times as many controls, drawn at random from all the samples of that length, a later case's included.
CREATE TABLE unmatched AS
SELECT patient, sample
FROM all_eligible
JOIN (SELECT split, length, count(*) FILTER (label = 1) AS cases FROM all_eligible GROUP BY ALL) USING (split, length)
WHERE label = 0
QUALIFY row_number() OVER (
    PARTITION BY split, length ORDER BY draw('control ' || visits, patient_id), patient_id, visits
) > getvariable('controls_a_case') * cases
