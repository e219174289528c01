"""gunicorn's master and workers, and the child processes that they start."""
