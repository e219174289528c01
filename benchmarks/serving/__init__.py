"""The rows that measure a server."""
