"""Source files to patients, stays and events, which are the same for every task and can be cached."""
