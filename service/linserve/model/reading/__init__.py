"""Rows of Python values become cells."""
