-- Results give no tokens, and open no visit.
CREATE MACRO opens_a_visit(own_day) AS false
