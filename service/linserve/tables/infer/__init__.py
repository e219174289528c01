"""Deciding each column's type and levels from what it holds."""
