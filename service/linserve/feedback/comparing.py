"""Compare two versions on a table, or by replaying labelled traffic through both."""

from typing import Any

from linserve.errors import Invalid
from linserve.feedback.traffic import Traffic
from linserve.model import Model
from linserve.model.comparison import Comparison
from linserve.options.comparing import CompareOptions
from linserve.store import Store
from linserve.terms.names import fold
from linserve.training.comparison.paired import check_comparable, compare_models


def compare_versions(store: Store, a: str | Model, b: str | Model, data: Any, options: CompareOptions) -> Comparison:
    """Without `data`, the rows are the labelled traffic of the model that `a` belongs to, or of that of `b`."""
    first, second = (each if isinstance(each, Model) else store.load(each) for each in (a, b))
    if data is not None:
        if options.days is not None:
            raise Invalid("days applies only to labelled traffic. Remove it, or the table.", "inapplicable_option")
        return compare_models(first, second, data, options)
    from linserve.feedback.labelled import labelled_table

    check_comparable(first.card, second.card)
    stored = [model.card.name for model in (first, second) if model.card.version is not None]
    if not stored:
        raise Invalid("Neither model is stored, so they have no traffic. Give data to compare on.", "missing_data")
    name = next(filter(store.traffic_files, stored), stored[0])
    inputs = {fold(column.name): column.name for model in (second, first) for column in model.card.inputs}
    table, ids = labelled_table(Traffic(name, store), list(inputs.values()), first.card.target, options.days)
    return compare_models(first, second, table, options, ids)
