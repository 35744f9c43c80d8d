-- One row per visit in the record that pretraining reads.
CREATE TABLE record_visits AS FROM visits_of('known_care')
