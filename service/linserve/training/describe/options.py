"""A fit's options as the card lists them: as they were resolved, and as they were given."""

from typing import Any

import msgspec

from linserve.options import Options, Reading, fields_of
from linserve.options.parsing import APPLIES_TO, COLUMN_LISTS, applies
from linserve.training.describe.coefficients import CONFIDENCE
from linserve.training.like.options import inheritable
from linserve.training.plan.plan import Plan
from linserve.training.plan.positive_class import positive_label
from linserve.training.problem import Fit

LIST_OPTIONS = [name for name, field in fields_of(Options).items() if field.is_list]


def options_of(plan: Plan, fit: Fit, reading: Reading, test_size: float) -> dict[str, Any]:
    """Every option as resolved; None for one that played no part."""
    options = plan.options
    defaults = {"l1_ratio": plan.l1_ratio, "confidence": options.confidence or CONFIDENCE}
    # An option sets the family's field that has its name.
    defaults |= {name: value for name, value in msgspec.structs.asdict(plan.family).items() if name in APPLIES_TO}
    found = msgspec.structs.asdict(options)
    found |= msgspec.structs.asdict(reading)
    for name in LIST_OPTIONS:
        if type(found[name]) is tuple:
            found[name] = list(found[name])
    found |= {name: value for name, value in defaults.items() if applies(name, options, plan.algorithm)}
    found |= {
        "features": list(map(str, plan.written) if plan.encoding.compound else plan.encoding.slot_labels),
        "folds": plan.folds if fit.validation else None,
        "positive": positive_label(plan.target),
        "test_size": test_size,
        "test_data": None if options.test_data is None else True,
        **fit.resolved,
    }
    return found


def given_options_of(given: Options, plan: Plan) -> dict[str, Any]:
    """What `like` inherits. A list of columns can be split only beside a header, so the plan's lists are kept.

    A threshold keeps the class that it refers to, even if that is not the rare one in a later table.
    """
    positive = given.positive if given.threshold is None else positive_label(plan.target)
    lists = {name: getattr(plan.options, name) for name in COLUMN_LISTS if name != "features"}
    return inheritable(msgspec.structs.replace(given, positive=positive, **lists))
