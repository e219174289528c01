"""Turning text and typed values into cells."""
