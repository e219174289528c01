"""Train linear models from the files you have, and serve them fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linserve.errors import LinserveError
from linserve.version import __version__

if TYPE_CHECKING:
    from linserve.api import compare, evaluate, train
    from linserve.feedback.traffic import Traffic
    from linserve.interop.estimators import Classifier, Regressor
    from linserve.interop.export import to_onnx, to_sql
    from linserve.interop.sklearn_export import to_sklearn
    from linserve.interop.sklearn_import import from_sklearn
    from linserve.model import Card, Model
    from linserve.store import Store

# Names load on first use, so that a serving process never imports the fitting libraries.
_HOMES = {
    "Card": "model",
    "Model": "model",
    "Store": "store",
    "Traffic": "feedback.traffic",
    "train": "api",
    "evaluate": "api",
    "compare": "api",
    "Regressor": "interop.estimators",
    "Classifier": "interop.estimators",
    "from_sklearn": "interop.sklearn_import",
    "to_sklearn": "interop.sklearn_export",
    "to_sql": "interop.export",
    "to_onnx": "interop.export",
}

__all__ = [
    "Card",
    "Classifier",
    "LinserveError",
    "Model",
    "Regressor",
    "Store",
    "Traffic",
    "__version__",
    "compare",
    "evaluate",
    "from_sklearn",
    "to_onnx",
    "to_sklearn",
    "to_sql",
    "train",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__} - {"Any", "TYPE_CHECKING", "import_module"})


# A type checker that saw this would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'linserve' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"linserve.{_HOMES[name]}"), name)
        return found
