"""Transforms of one input, from which terms are made. They need numpy only.

To add one, write its module and list it in TRANSFORMS. `features` can then name it by its tag, as in `curve(x)`.
"""

from linserve.terms.transforms.calendar import Hour, Month, Season, Weekday, Year
from linserve.terms.transforms.category import Category
from linserve.terms.transforms.curve import Curve
from linserve.terms.transforms.is_missing import IsMissing
from linserve.terms.transforms.log import Log
from linserve.terms.transforms.power import Power
from linserve.terms.transforms.transform import MISSING_LEVEL, Basis, Factor, Transform

TRANSFORMS: tuple[type[Transform], ...] = (
    Power,
    Log,
    IsMissing,
    Category,
    Curve,
    Year,
    Month,
    Weekday,
    Hour,
    Season,
)
BY_TAG = {str(kind.__struct_config__.tag): kind for kind in TRANSFORMS}

__all__ = [
    "BY_TAG",
    "MISSING_LEVEL",
    "TRANSFORMS",
    "Basis",
    "Category",
    "Curve",
    "Factor",
    "Hour",
    "IsMissing",
    "Log",
    "Power",
    "Season",
    "Transform",
    "Weekday",
]
