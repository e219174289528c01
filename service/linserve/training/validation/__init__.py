"""Splitting rows into folds and test rows, and measuring a fit."""
