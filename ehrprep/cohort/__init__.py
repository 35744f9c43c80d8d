"""Events and a task to a cohort's files. The rules are in `sql/`; this binds values and runs them."""
