"""Families: how a model's linear scores become predictions, and the loss that judges them. They need numpy only.

To add one, write its module and give it a row in `options.algorithms`.
"""

from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from linserve.families.binomial import Binomial, classifier_of
from linserve.families.family import Family
from linserve.families.gaussian import Gaussian
from linserve.families.log_link import GaussianLogLink
from linserve.families.log_target import LOG_TARGETS
from linserve.options import ALGORITHMS

_BY_PATH: dict[str, type[Family]] = {
    path: resolve_name(f"{__name__}.{path}") for algorithm in ALGORITHMS.values() for path in algorithm.families
}
FAMILIES = tuple(_BY_PATH.values())

if TYPE_CHECKING:
    AnyFamily = Family
else:
    # msgspec tells the members of a union apart by their tag, and refuses a tag that is not among them.
    AnyFamily = reduce(or_, (*FAMILIES, *LOG_TARGETS), GaussianLogLink)


def family_of(algorithm: str) -> type[Family]:
    """The class whose `build` gives the algorithm's family."""
    return _BY_PATH[ALGORITHMS[algorithm].families[0]]


__all__ = ["FAMILIES", "AnyFamily", "Binomial", "Family", "Gaussian", "GaussianLogLink", "classifier_of", "family_of"]
