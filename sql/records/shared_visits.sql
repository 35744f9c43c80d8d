-- A next-visit task's trajectories are whole records already. It has no index dates that other tasks would share.
CREATE VIEW whole_visits AS FROM record_visits;

CREATE VIEW whole_index_dates AS SELECT patient, []::DATE[] AS index_dates FROM patients
