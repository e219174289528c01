"""The ticks in the table of columns become the options target, features, exclude and categorical.

Every ticked column is an input, and no other is. `features` says how the columns that it names enter the model, and
the rest enter as they are.
"""

import sys
from collections.abc import Sequence

import msgspec

from linserve.errors import Invalid, LinserveError, quoted
from linserve.model import Model
from linserve.server.console.form import as_text
from linserve.terms.formula import EVERY, parse_features
from linserve.terms.names import Names, fold
from linserve.training.like.options import inherited_options

Lists = dict[str, list[str]]

# Each of these options names a column that then has no term of its own.
COLUMN_ROLES = ("weights", "exposure", "group_by")


class Choice(msgspec.Struct, frozen=True):
    """One row of the table. Training would skip a `left_out` column unless it is named."""

    name: str
    ticked: bool
    categorical: bool = False
    left_out: bool = False


class Selection(msgspec.Struct, frozen=True):
    """`features` and the other `options` are as typed in the form. `like` is the version being retrained."""

    target: str
    columns: list[Choice]
    features: str = ""
    options: dict[str, str] = {}
    like: str | None = None
    logarithm: bool = False

    @property
    def written_target(self) -> str:
        """The option `target`."""
        if not self.logarithm:
            return self.target
        written = f"log({self.target})"
        if Names(column.name for column in self.columns).get(written):
            message = f"The table has a column {quoted(written)}. Pick that as the target, and untick the logarithm."
            raise Invalid(message, "invalid_option", column=self.target)
        return written

    @property
    def candidates(self) -> list[Choice]:
        """The columns that have no other role."""
        taken = _folded([self.target, *(self.options.get(role, "") for role in COLUMN_ROLES)])
        return [column for column in self.columns if fold(column.name) not in taken]


def column_options(selection: Selection, earlier: Model | None) -> Lists:
    """Each option's values. For a retrain they are only what differs from `earlier`, with `like` and `reset`."""
    used = [column for column in selection.columns if column.ticked or column.name == selection.target]
    categorical = [column.name for column in used if column.categorical]
    features = [selection.features] if selection.features else []
    if earlier is None:
        return {"target": [selection.written_target], "categorical": categorical, **_inputs(selection, features)}

    before, changed = inherited_options(earlier), {}
    if fold(selection.written_target) != fold(earlier.card.options["target"]):
        changed["target"] = [selection.written_target]
    if _folded(categorical) != _folded(before.get("categorical", ())) & _folded([column.name for column in used]):
        changed["categorical"] = categorical
    inputs = _folded([column.name for column in earlier.card.inputs])
    if selection.features != as_text(before.get("features", "")):
        changed |= _inputs(selection, features)
    elif any(column.ticked and fold(column.name) not in inputs for column in selection.candidates):
        changed |= _inputs(selection, before.get("features", []))
    elif unticked := [c.name for c in selection.candidates if not c.ticked and fold(c.name) in inputs]:
        changed["exclude"] = [*before.get("exclude", ()), *unticked]
    return changed | {"reset": [name for name, values in changed.items() if not values]}


def _inputs(selection: Selection, features: list[str]) -> Lists:
    try:
        products = parse_features(features, Names(column.name for column in selection.columns), sys.maxsize)
    except LinserveError as error:
        error.option = "features"
        raise
    named = {factor.input for factors in products for factor in factors}
    for column in selection.candidates:
        if column.name in named and not column.ticked:
            message = f"features uses {quoted(column.name)}, which is not ticked. Tick it, or take it out of features."
            raise Invalid(message, "invalid_option", column=column.name, option="features")
    has_every = EVERY.input in named
    others = [column for column in selection.candidates if column.name not in named]
    added = [column.name for column in others if column.ticked and (column.left_out or not has_every)]
    excluded = [column.name for column in others if not column.ticked and has_every]
    return {"features": [*(features or ["."]), *added] if added else features, "exclude": excluded}


def _folded(names: Sequence[str]) -> set[str]:
    return set(map(fold, names))
