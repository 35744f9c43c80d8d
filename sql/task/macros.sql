-- A number from 0 to 1 that depends only on the seed, the purpose and the patient's id.
CREATE MACRO draw(purpose, id) AS
    ('0x' || md5(getvariable('seed') || ':' || purpose || ':' || id)[:13])::BIGINT / 2 ** 52;

-- Whole years are exact on birthdays, so that age limits hold to the day.
CREATE MACRO age_on(day, birth_date) AS
    date_sub('year', birth_date, day)
    + (day - (birth_date + to_years(date_sub('year', birth_date, day)::INTEGER))::DATE) / 366;

-- If only a later contact shows a patient's age or sex, having one would tell that the contact came.
CREATE MACRO if_known(fact, since, day) AS CASE WHEN day IS NULL OR since <= day THEN fact END
