"""A cohort folder to models, scores and explanations."""
