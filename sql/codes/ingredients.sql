-- One row per drug that was recorded by its ATC code, and ingredient that it holds as a fixed combination.
-- A class such as A10BD may or may not hold an ingredient of one of its members.
CREATE TABLE coded_ingredients AS
WITH coded AS (
    SELECT DISTINCT concept, code
    FROM drug_readings
    SEMI JOIN (FROM entries WHERE notation = 'ATC') USING (entry)
    JOIN (SELECT entry, concept FROM entry_concepts WHERE unread IS NULL) USING (entry)
)
SELECT concept, ingredient, bool_or(starts_with(code, combination)) AS is_certain
FROM coded
JOIN combination_codes ON code[:4] = combination[:4] AND (starts_with(code, combination) OR starts_with(combination, code))
GROUP BY concept, ingredient
