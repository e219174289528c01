"""The metrics by which families are measured."""
