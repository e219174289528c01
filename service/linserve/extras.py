"""The optional parts of linserve, each of which needs packages that a plain install lacks."""

from importlib.util import find_spec

from linserve.errors import Invalid

# For each extra in pyproject.toml, its top-level modules and the packages that hold them.
EXTRAS = {
    "s3": {"obstore": "obstore"},
    "cluster": {"distributed": "distributed"},
    "onnx": {"onnx": "onnx"},
    "grpc": {"grpc": "grpcio", "grpc_health": "grpcio-health-checking", "grpc_reflection": "grpcio-reflection"},
}


def require_extra(extra: str, needed_by: str) -> None:
    """Refuse, and say what to install, unless the extra is there. Nothing is imported."""
    if missing := [package for module, package in EXTRAS[extra].items() if find_spec(module) is None]:
        message = f"{needed_by} needs linserve's {extra} extra. Add it with: pip install {' '.join(missing)}"
        raise Invalid(message, "missing_extra")
