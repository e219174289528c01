"""Generalised additive models with pairwise interactions, fitted by empirical Bayes. docs/curves.md gives the method.

A term's weights are a sum of *components*, each a fixed table of shapes times coefficients with a Gaussian prior.
`search` chooses the components and their prior variances on a sample, and `refit` finds the coefficients on every row.
"""
