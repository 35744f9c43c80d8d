-- One row per patient with enough visits. Removing drugs can only lower the number, so the rest need no more work.
CREATE TABLE long_records AS SELECT patient FROM record_sizes WHERE visits >= getvariable('min_visits')
