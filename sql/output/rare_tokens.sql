-- One row per token that was counted and dropped.
SELECT name AS code, count, patients FROM token_totals WHERE NOT is_kept AND count > 0 ORDER BY count DESC, name
