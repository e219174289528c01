"""Newton's method for generalised linear models."""
