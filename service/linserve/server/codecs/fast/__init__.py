"""Measured shortcuts for well-formed bodies. Each gives the general path's answer, or leaves the body to it."""
