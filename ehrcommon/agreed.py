"""Values on which the two packages must agree."""

from datetime import timedelta

# Past this share of unknown tokens, a cohort's records are not of the kind that a model knows.
MAX_UNKNOWN_SHARE = 0.2
# In MEDS files, a prediction is made at the very end of the index date.
END_OF_DAY = timedelta(days=1, microseconds=-1)
