-- One row per visit in the whole records, which go on after a fixed-horizon task's index dates.
CREATE TABLE whole_visits AS FROM visits_of('whole_care')
