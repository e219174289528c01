"""The models that a worker serves, kept in step with the store."""
