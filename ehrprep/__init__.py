"""Raw hospital and register tables to a validated cohort folder."""
