"""Prometheus metrics and drift."""
