"""Events and a task to the files of a cohort folder. The rules are in `sql/`; this binds values and runs them."""
