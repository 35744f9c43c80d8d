"""The cohort format and the built-in tasks, as data."""
