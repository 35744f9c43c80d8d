-- In registers, a stay that begins as another ends is a transfer.
CREATE MACRO begins_a_stay(admitted, earlier_end) AS admitted > earlier_end
