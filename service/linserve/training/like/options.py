"""The options that a version passes on, and how those given now override them."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from linserve.errors import Invalid
from linserve.model import Model
from linserve.options import AlgorithmName, Options, Reading, fields_of, parse_fields, parse_options
from linserve.options.declaration import PartialOptions
from linserve.options.parsing import inapplicable
from linserve.tables import inherited_reading
from linserve.terms.formula import EVERY, Product, column_list, parse_features
from linserve.terms.inputs import Input
from linserve.terms.levels import NUMBER
from linserve.terms.names import Names
from linserve.training.like.guess import guess_given_options
from linserve.training.plan.log_target import target_column

# The default of each option that is inherited.
INHERITED = {name: f.default for name, f in fields_of(Options).items() if f.is_inherited and name != "name"}
inherited_values = attrgetter(*INHERITED)


def inherited_options(model: Model) -> dict[str, Any]:
    """The options that `like` applies for this version, as JSON values. Those at their default are left out.

    Without `features`, and wherever they hold ".", the columns are the model's `card.inputs`. It needs neither the
    model's sample nor its append state.
    """
    card = model.card
    given = card.given_options
    if given is None:
        given = inheritable(parse_fields(Options, guess_given_options(model)))
    return given | {"name": card.name}


def inheritable(options: Options) -> dict[str, Any]:
    """What a card records for `like`: each option that is not at its default, and not for one run only."""
    return {name: list(value) if type(value) is tuple else value for name, value in _changed(inherited_values(options))}


@lru_cache(maxsize=4)
def _changed(values: tuple[Any, ...]) -> list[tuple[str, Any]]:
    return [(name, value) for (name, default), value in zip(INHERITED.items(), values, strict=True) if value != default]


class Like:
    """An earlier version, and the `options` that result when those given now override its own."""

    def __init__(self, model: Model, given: Options) -> None:
        assert isinstance(given, PartialOptions)
        self.card = card = model.card
        if given.append and not (card.live and given.name == card.name):
            message = "append extends the live version, so like must name that version. Remove like or append."
            raise Invalid(message, "inapplicable_option")
        self._before = inherited_options(model)
        self._overridden = {*given.stated, *given.reset}
        now = {name: getattr(given, name) for name in given.stated - {"like", "reset"}} | {"name": given.name}
        kept = {name: value for name, value in self._before.items() if name not in self._overridden}
        while dropped := kept.keys() & self._inapplicable(parse_fields(Options, kept | now)):
            kept = {name: value for name, value in kept.items() if name not in dropped}
        reference = card.reference
        # These are complete, so they are parsed as if there were no `like`.
        self.options = replace(parse_options(kept | now), like=reference, reset=given.reset)
        if isinstance(self.options, PartialOptions):
            # An append checks the stated options against the live version's, and the rest came from there.
            self.options = replace(self.options, stated=given.stated)

    @property
    def reading(self) -> Reading:
        """The reading options, with the version's decimal mark and date order for an ambiguous table."""
        usual = {name: self.card.options.get(name) for name in ("decimal", "date_format", "percent")}
        return inherited_reading(usual, self.options)

    def for_table(self, options: Options, columns: Sequence[str]) -> tuple[Options, tuple[Input, ...] | None]:
        """The options for a table with these columns, and the inputs to keep: None if they are chosen afresh.

        A column that is excluded need not be in the table.
        """
        present = Names(columns)
        own = [column.name for column in self.card.inputs]
        absent = [*own, *self._before.get("exclude", ()), *self._before.get("categorical", ())]
        names = Names([*columns, *(name for name in absent if not present.get(name))])
        exclude = column_list(options.exclude, names, "exclude")
        categorical = column_list(options.categorical, names, "categorical")
        features = options.features
        if "features" in self._overridden and "exclude" not in self._overridden:
            named = {factor.input for factors in _products(features, names) for factor in factors}
            exclude = [name for name in exclude if name not in named]
        taken = {*exclude, names.get(target_column(options.target or "", names))}
        if "features" not in self._overridden:
            features = _without_columns(features, taken, names)
        options = replace(
            options,
            features=features,
            exclude=tuple(filter(present.get, exclude)),
            categorical=tuple(filter(present.get, categorical)),
        )
        if "features" in self._overridden or ("exclude" in self._overridden and not exclude):
            return options, None
        released = set(map(names.get, self._before.get("categorical", ()))) - set(categorical)
        inputs = tuple(
            _as_number(column) if names.get(column.name) in released else column
            for column in self.card.inputs
            if names.get(column.name) not in taken
        )
        return options, inputs

    def _inapplicable(self, options: Options) -> set[str]:
        """The table decides what auto means, and it most likely decides as it did before."""
        usual: AlgorithmName = "logistic" if self.card.classes else "linear"
        return set(inapplicable(options, usual if options.algorithm == "auto" else options.algorithm))


def _products(features: Sequence[str], names: Names) -> list[Product]:
    """The parsed features, however many. The plan applies the limit on terms."""
    return parse_features(features, names, sys.maxsize)


def _without_columns(features: tuple[str, ...], columns: set[str | None], names: Names) -> tuple[str, ...]:
    """`features` without the terms that use any of these columns."""
    products = _products(features, names)
    kept = [factors for factors in products if not any(factor.input in columns for factor in factors)]
    if len(kept) == len(products):
        return features
    return tuple(":".join("." if factor == EVERY else str(factor) for factor in factors) for factors in kept)


def _as_number(column: Input) -> Input:
    """An input that is no longer listed in `categorical` is a number again, if its levels are numbers."""
    return replace(column, type="number", levels=()) if all(map(NUMBER.fullmatch, column.levels)) else column
