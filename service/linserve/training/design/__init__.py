"""Rows become the design matrix: batches for the solvers, and summaries that merge."""
