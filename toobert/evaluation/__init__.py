"""How well scores separate and predict outcomes, and the report that says so."""
