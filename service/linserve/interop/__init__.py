"""Models to and from scikit-learn, and linserve as scikit-learn estimators."""
