# The paper's design, for reproduction. Its matching lets history length give the label away.
description: a prolonged stay
outcome:
  long_stay_days: 5
min_visits: 3
matching: paper
