-- The source's visits are its stays, and each record stays where it was placed.
CREATE VIEW stays AS FROM merged_stays;

CREATE VIEW visit_contacts AS FROM placed_contacts;

CREATE VIEW visit_results AS FROM judged_results;

CREATE VIEW measurements AS FROM placed_measurements
