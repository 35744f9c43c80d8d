description: readmission
outcome:
  readmission: true
horizon:
  index_visit: 1
  days: 30
