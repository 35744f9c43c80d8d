-- A number from 0 to 1 that depends only on the seed, the purpose and the patient's id.
CREATE MACRO draw(purpose, id) AS
    ('0x' || md5(getvariable('seed') || ':' || purpose || ':' || id)[:13])::BIGINT / 2 ** 52;

-- Whole years are exact on birthdays, so that age limits hold to the day.
CREATE MACRO age_on(day, birth_date) AS
    date_sub('year', birth_date, day)
    + (day - (birth_date + to_years(date_sub('year', birth_date, day)::INTEGER))::DATE) / 366;

-- If only a later contact shows a patient's age or sex, having one would tell that the contact came.
CREATE MACRO if_known(fact, since, day) AS CASE WHEN since <= day THEN fact END;

CREATE MACRO is_long(admitted, ends) AS epoch(ends - admitted) > 86400 * getvariable('long_stay_days');

CREATE MACRO is_among(unit, units) AS unit IN [lower(trim(spelling)) FOR spelling IN units];

CREATE MACRO end_of(day) AS day::TIMESTAMP + INTERVAL 1 DAY - INTERVAL 1 MICROSECOND;

-- For a table of concepts, one list that says of each concept whether it is in the table. `has_any` looks a group
-- of records up in that list. The first of them mostly settles it, which spares reading the rest.
CREATE MACRO flags_of(chosen) AS TABLE
SELECT list(concept IN (SELECT concept FROM query_table(chosen)) ORDER BY concept) AS flags
FROM range(1, (SELECT coalesce(max(concept), 0) + 1 FROM query_table(chosen))) AS numbers(concept);

CREATE MACRO has_any(concepts, flags) AS
    CASE WHEN flags[concepts[1]] THEN true ELSE list_contains(list_select(flags, concepts), true) END;

-- Whether a record was known at a moment of prediction, and still stood. A record with a time is compared with
-- the `cut`, and one with only a date with `known_by`, the last day that counts as past. So a stay from 25 June
-- to 5 July was not known on 1 July, and a dispensing that was returned on 2 July still stood.
CREATE MACRO is_known(known, known_at, cancelled, known_by, cut) AS
    coalesce(known_at <= cut, known <= known_by) AND coalesce(cancelled > known_by, true)
