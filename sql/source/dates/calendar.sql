-- The dates may be those of the calendar.
CREATE MACRO is_on_the_calendar(day) AS day IS NOT NULL
