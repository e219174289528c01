"""Follow each input through fitted scikit-learn transformers, to learn what their output columns are."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import compose, impute, pipeline, preprocessing

from linserve.errors import Invalid, listed, quoted
from linserve.interop.sklearn_import.algebra import Polynomial, constant, has_level, number
from linserve.terms.levels import spelled


@dataclass(frozen=True)
class TracedCell:
    """An input on its way through a pipeline.

    `slope * input + shift`, after each (marker, fill) in `swaps`. It may yet turn out to be a category.
    """

    position: int
    slope: float = 1.0
    shift: float = 0.0
    swaps: tuple[tuple[Any, Any], ...] = ()


class Flag(NamedTuple):
    """An imputer's indicator, which an encoder may go on to treat as a category."""

    test: Polynomial


Column = TracedCell | Flag | Polynomial


@dataclass
class Trace:
    """What is learned about the inputs on the way, each known by its position in `names`.

    `levels` maps a category's levels, None for missing, to the values that the original takes for them.
    `required` numbers reach the estimator unimputed. `ranges` has a centre and a spread of the training values.
    """

    names: Sequence[str]
    numbers: set[int] = field(default_factory=set)
    required: set[int] = field(default_factory=set)
    fills: dict[int, float] = field(default_factory=dict)
    levels: dict[int, dict[str | None, Any]] = field(default_factory=dict)
    lenient: set[int] = field(default_factory=set)
    means: dict[int, float] = field(default_factory=dict)
    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)

    def through(self, step: Any, columns: Sequence[Column]) -> Sequence[Column]:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            return columns
        # The exact class, since a subclass may transform in its own way.
        if type(step) not in STEPS:
            raise unsupported(step, "The steps that can be imported are " + ", ".join(SUPPORTED) + ".")
        return STEPS[type(step)](self, step, columns)

    def numeric(self, column: Column) -> Polynomial:
        """The column's value, once a step has used it as a number."""
        if not isinstance(column, TracedCell):
            return column.test if isinstance(column, Flag) else column
        position = column.position
        self.numbers.add(position)
        value = number(position)
        if markers := [marker for marker, _ in column.swaps if not is_gap(marker)]:
            raise Invalid(
                f"SimpleImputer cannot be imported with missing_values={quoted(markers[0])} for the number "
                f"{quoted(self.names[position])}: a served model takes only null as missing. Fit it with NaN.",
                "unsupported_step",
            )
        if column.swaps:
            # An input has one fill, so a branch with another makes up the difference through the indicator.
            fill = float(column.swaps[0][1])
            value += has_level(position, None) * (fill - self.fills.setdefault(position, fill))
        else:
            self.required.add(position)
        return value * column.slope + column.shift


def unsupported(step: Any, reason: str) -> Invalid:
    return Invalid(f"{type(step).__name__} cannot be imported. {reason}", "unsupported_step")


def is_gap(value: Any) -> bool:
    """None, NaN, or pandas' NA and NaT."""
    return not isinstance(value, str) and (value is None or str(value) in ("nan", "<NA>", "NaT"))


def _level(value: Any) -> str | None:
    return None if is_gap(value) else spelled(value).strip() or None


def _pipeline(trace: Trace, chain: Any, columns: Sequence[Column]) -> Sequence[Column]:
    for _, step in chain.steps:
        columns = trace.through(step, columns)
    return columns


def _branches(trace: Trace, splitter: Any, columns: Sequence[Column]) -> Sequence[Column]:
    result: list[Column] = []
    for name, step, _ in splitter.transformers_:
        # The one place where selections by name, mask, slice and function have all become positions.
        chosen = [columns[index] for index in splitter._transformer_to_input_indices[name]]
        if chosen and not (isinstance(step, str) and step == "drop"):
            weight = (splitter.transformer_weights or {}).get(name)
            outputs = trace.through(step, chosen)
            result += outputs if weight is None else [_affine(column, weight, 0.0) for column in outputs]
    return result


def _identity(_: Trace, step: Any, columns: Sequence[Column]) -> Sequence[Column]:
    # ColumnTransformer turns "passthrough" into one of these.
    if step.func is not None:
        raise unsupported(step, "A stored model holds no code. Apply the function to the data before fitting.")
    return columns


def _affine(column: Column, slope: float, shift: float) -> Column:
    if isinstance(column, TracedCell):
        return replace(column, slope=column.slope * float(slope), shift=column.shift * float(slope) + float(shift))
    return (column.test if isinstance(column, Flag) else column) * slope + shift


def _unscaled(cell: TracedCell, value: float) -> float:
    return (float(value) - cell.shift) / (cell.slope or 1.0)


def _scaler(trace: Trace, scaler: Any, columns: Sequence[Column]) -> Sequence[Column]:
    if getattr(scaler, "clip", False):
        raise unsupported(scaler, "With clip=True it is not linear. Fit it with clip=False.")
    ones = np.ones(len(columns))
    scale = ones if scaler.scale_ is None else np.asarray(scaler.scale_, np.float64)
    means = getattr(scaler, "mean_", None)
    if isinstance(scaler, preprocessing.MinMaxScaler):
        slopes, shifts = scale, scaler.min_
    else:
        centre = means if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
        slopes, shifts = 1 / scale, 0 * ones if centre is None else -centre / scale
    result = [_affine(*each) for each in zip(columns, slopes, shifts, strict=True)]
    for index, (before, after) in enumerate(zip(columns, result, strict=True)):
        if (
            isinstance(before, TracedCell)
            and isinstance(after, TracedCell)
            and after.slope
            and math.isfinite(after.shift)
        ):
            trace.ranges[after.position] = (_unscaled(after, 0.0), 1 / abs(after.slope))
            if means is not None:
                trace.means.setdefault(before.position, _unscaled(before, means[index]))
    return result


def _imputer(trace: Trace, imputer: Any, columns: Sequence[Column]) -> Sequence[Column]:
    marker = imputer.missing_values
    result: list[Column] = []
    for column, fill in zip(columns, imputer.statistics_.tolist(), strict=True):
        if not is_gap(marker) and not (isinstance(column, TracedCell) and _is_untouched(column)):
            raise unsupported(imputer, f"It looks for {quoted(marker)} in a column that an earlier step computed.")
        if fill != fill and not imputer.keep_empty_features:
            continue
        if not isinstance(column, TracedCell):
            result.append(column)
            continue
        fill = fill if _is_untouched(column) else _unscaled(column, fill)
        if imputer.strategy == "mean" and not column.swaps:
            trace.means.setdefault(column.position, fill)
        result.append(replace(column, swaps=(*column.swaps, (marker, fill))))
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    return result + [_flag(columns[index], marker) for index in flagged]


def _flag(column: Column, marker: Any) -> Flag:
    return Flag(has_level(column.position, _level(marker)) if isinstance(column, TracedCell) else constant(0))


def _is_untouched(cell: TracedCell) -> bool:
    return (cell.slope, cell.shift) == (1, 0)


def _products(trace: Trace, expander: Any, columns: Sequence[Column]) -> Sequence[Column]:
    values = [trace.numeric(column) for column in columns]
    return [
        math.prod((values[index] for index in np.repeat(np.arange(len(values)), powers)), start=constant(1))
        for powers in expander.powers_
    ]


def _encoder(trace: Trace, encoder: Any, columns: Sequence[Column]) -> Sequence[Column]:
    result: list[Column] = []
    for index, column in enumerate(columns):
        categories = encoder.categories_[index].tolist()
        if isinstance(column, Flag):
            tests = [column.test if value else column.test * -1 + 1 for value in categories]
        elif isinstance(column, TracedCell) and _is_untouched(column):
            tests = _level_tests(trace, column, categories)
            if encoder.handle_unknown != "error":
                trace.lenient.add(column.position)
        else:
            raise unsupported(encoder, "It encodes a column that an earlier step computed. Encode the input itself.")
        result += [sum((tests[code] for code in group), constant(0)) for group in _groups(encoder, index)]
    return result


def _groups(encoder: Any, index: int) -> list[list[int]]:
    """For each column that the encoder makes of one input, the categories that switch it on."""
    categories = encoder.categories_[index].tolist()
    pooled = getattr(encoder, "infrequent_categories_", None)
    rare = set() if pooled is None or pooled[index] is None else set(map(repr, pooled[index].tolist()))
    groups = [[code] for code, value in enumerate(categories) if repr(value) not in rare]
    groups.append([code for code, value in enumerate(categories) if repr(value) in rare])
    dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
    return [group for group in groups if group and dropped not in group]


def _level_tests(trace: Trace, cell: TracedCell, categories: Sequence[Any]) -> list[Polynomial]:
    """For each of an encoder's categories, the test that the input arrives there as that category."""
    name = trace.names[cell.position]
    codes = {_identity_of(value): code for code, value in enumerate(categories)}
    arrivals: dict[str | None, tuple[Any, int]] = {}
    for value in [*categories, *(marker for marker, _ in cell.swaps)]:
        if not is_gap(value) and not isinstance(value, str | Real | np.bool_):
            message = f"{quoted(name)} has the category {quoted(value)}, but a level is text, a number or a boolean."
            raise Invalid(message, "unsupported_step", column=name)
        if (code := codes.get(_identity_of(_imputed(cell, value)))) is None:
            continue
        first, first_code = arrivals.setdefault(_level(value), (value, code))
        if first_code != code:
            raise Invalid(
                f"OneHotEncoder tells {listed([first, value])} apart in {quoted(name)}, but a served model reads them "
                "as one value. Merge them in the data and fit again.",
                "unsupported_step",
                column=name,
            )
    # An input that two encoders read takes only the levels that both know.
    known = trace.levels.get(cell.position, arrivals)
    trace.levels[cell.position] = {level: value for level, (value, _) in arrivals.items() if level in known}
    tests = [constant(0)] * len(categories)
    for level, (_, code) in arrivals.items():
        tests[code] += has_level(cell.position, level)
    return tests


def _imputed(cell: TracedCell, value: Any) -> Any:
    for marker, fill in cell.swaps:
        value = fill if _identity_of(value) == _identity_of(marker) else value
    return value


def _identity_of(value: Any) -> Any:
    """A dictionary key under which every NaN is the same, and differs from None."""
    return (str(value),) if is_gap(value) else value


STEPS: dict[type, Callable[[Trace, Any, Sequence[Column]], Sequence[Column]]] = {
    pipeline.Pipeline: _pipeline,
    compose.ColumnTransformer: _branches,
    preprocessing.StandardScaler: _scaler,
    preprocessing.MinMaxScaler: _scaler,
    preprocessing.MaxAbsScaler: _scaler,
    preprocessing.RobustScaler: _scaler,
    impute.SimpleImputer: _imputer,
    preprocessing.OneHotEncoder: _encoder,
    preprocessing.PolynomialFeatures: _products,
    preprocessing.FunctionTransformer: _identity,
}
SUPPORTED = [kind.__name__ for kind, follow in STEPS.items() if follow is not _identity]
