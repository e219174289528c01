"""Models to and from scikit-learn, linserve as scikit-learn estimators, and exports to SQL and ONNX."""
