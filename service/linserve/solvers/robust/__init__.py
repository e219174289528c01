"""Quantile and Huber regression, whose losses grow only linearly in a large residual."""
