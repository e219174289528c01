"""`like`: train on a new table with the options and inputs of an earlier version."""
