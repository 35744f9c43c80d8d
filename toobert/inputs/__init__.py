"""A cohort folder as tensors: tokens, their parents, time, age and sex."""
