"""Cells become scores, with their intervals and reasons."""
