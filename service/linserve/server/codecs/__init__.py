"""Request bodies become cells, and predictions become reply bodies."""
