"""The little that ehrprep and toobert share: the cohort format, safe writing and disclosure rules."""
