"""Options and a table become a model: choose terms, map blocks to summaries, merge, solve and measure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from linserve.training.evaluation import evaluate_model
    from linserve.training.pipeline import train_model

# These load on first use, so that the server can import `progress` without SciPy.
_HOMES = {"evaluate_model": "evaluation", "train_model": "pipeline"}

__all__ = ["evaluate_model", "train_model"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
