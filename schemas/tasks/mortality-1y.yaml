description: death
outcome:
  death: true
horizon:
  index_visit: 1
  months: 12
