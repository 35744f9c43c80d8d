-- No sample falls in a window: visits are stays, or each prediction is made between two windows.
CREATE TABLE cut_windows (visit INTEGER)
