"""The oldest format in which a model can be stored.

A release that reads only format 1 ignores what it does not know. So a model is format 1 only if it uses nothing
beyond the lists here, which never grow.
"""

from typing import Any

import msgspec

from linserve.families.family import Cut
from linserve.model import Model
from linserve.tables.convert.markers import Markers, float32_twin
from linserve.tables.read_options import inherited_reading
from linserve.terms.transforms import Category, IsMissing, Log, Power

ALGORITHMS = {"linear", "ridge", "lasso", "elastic_net", "deming", "logistic"}
FAMILIES = {"gaussian", "binomial", "multinomial"}
TRANSFORMS = {Power, Log, IsMissing, Category}
INPUT_TYPES = {"number", "category", "date"}
INPUT_FIELDS = {"name", "type", "levels", "imputed", "unit"}
# This only refuses some times, and format 1's readers refuse them all.
ONLY_FOR_REFUSING = {"time_scale"}


def oldest_format(model: Model) -> int:
    if model.parameters.limits:
        # Format 2's readers would serve it without them.
        return 3
    card = model.card
    inputs = msgspec.to_builtins(card.inputs)
    is_plain = card.algorithm in ALGORITHMS and all(
        column["type"] in INPUT_TYPES and column.keys() - ONLY_FOR_REFUSING <= INPUT_FIELDS for column in inputs
    )
    parts = {type(part) for term in model.parameters.terms for part in term.parts}
    is_plain &= card.family.name in FAMILIES and parts <= TRANSFORMS
    is_plain &= card.family.cut in (None, Cut())
    return 1 if is_plain and not _reads_cells_anew(card.options) else 2


def _reads_cells_anew(options: dict[str, Any]) -> bool:
    """Format 1's readers take a worksheet's 25% for 0.25, and miss a marker for one column, in 32 bits or
    for a date in another spelling.
    """
    markers = Markers(options.get("missing_values") or (), inherited_reading(options).marks_dates)
    return bool(options.get("percent") or markers.by_column or markers.dates or any(map(float32_twin, markers.numbers)))
