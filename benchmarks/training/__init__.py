"""The rows that measure fitting and the commands."""
