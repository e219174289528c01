"""Adding rows to a stored model without its old data."""
