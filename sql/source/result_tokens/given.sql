-- Results give tokens, so one outside any stay can open a visit on its day.
CREATE MACRO opens_a_visit(own_day) AS own_day IS NOT NULL
