"""The bytes of stored objects."""
