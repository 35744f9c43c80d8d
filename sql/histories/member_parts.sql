-- `member_parts` has one row per sample in the task and part of its history, and `used_parts` one per such part.
CREATE TABLE member_moments AS FROM moments SEMI JOIN members USING (sample);

CREATE VIEW member_parts AS FROM known_parts('parts', 'member_moments');

CREATE TABLE used_parts AS FROM parts SEMI JOIN member_parts USING (part)
