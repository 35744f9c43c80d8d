-- The events and stays that trajectories are made from.
CREATE OR REPLACE VIEW timeline AS FROM known_events SEMI JOIN concept_tokens USING (concept);
CREATE OR REPLACE VIEW timeline_stays AS FROM known_stays
