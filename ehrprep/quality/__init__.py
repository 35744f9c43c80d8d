"""Validates a cohort folder and writes its data quality report."""
