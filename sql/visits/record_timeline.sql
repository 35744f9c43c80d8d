-- The events and stays that trajectories are made from.
CREATE OR REPLACE VIEW timeline AS FROM known_care WHERE gives_tokens;
CREATE OR REPLACE VIEW timeline_stays AS FROM known_stays
