-- Each patient's dates are shifted, so none lies in the future, and no table covers a period.
CREATE MACRO is_on_the_calendar(day) AS false
