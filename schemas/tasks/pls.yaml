description: a prolonged stay
outcome:
  long_stay_days: 5
min_visits: 3
