"""A model as plain scikit-learn and numpy objects, which predict where linserve is not installed."""

from collections.abc import Callable, Sequence
from itertools import accumulate, product
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from linserve.arrays import Matrix
from linserve.errors import Invalid, quoted
from linserve.interop.probing import check_agreement, level_values, probes
from linserve.model import Model
from linserve.tables.arrays import input_names
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.levels import BOOLEAN_LEVELS, NUMBER, LevelMatcher, spelled
from linserve.terms.transforms import Category, Factor, IsMissing, Log, Power

Part = Factor | Category
EXPORTED = (Power, Log, IsMissing, Category)
ESTIMATORS = {"gaussian": LinearRegression, "binomial": LogisticRegression, "multinomial": LogisticRegression}


class Branch(NamedTuple):
    """A transformer of the inputs at `positions`, and the model's slot behind each column that it makes."""

    name: str
    transformer: Any
    positions: list[int]
    slots: list[int]


def to_sklearn(model: Model) -> Any:
    """A fitted estimator or pipeline that predicts as the model does, from a frame or from rows in input order.

    It holds the coefficients, levels and stand-ins for missing numbers, and nothing else of the training data.
    """
    _check_exportable(model)
    encoding, batches = model.predictor.encoding, probes(model, {})
    if model.reader.numeric and np.array_equal(np.sort(encoding.plain_columns), np.arange(len(encoding.inputs))):
        exported = first = _estimator(model, np.argsort(encoding.plain_columns).tolist())
    else:
        branches = _branches(encoding)
        # One made-up row is fitted, so that each imputer's mean is its number's fill. A category has its first level.
        row = np.array([[encoding.fills.get(c.name, c.type != "category") for c in encoding.inputs]], np.float64)
        # The steps pass arrays to each other, whatever transform_output is set to where the file is loaded.
        first = _joined(branches).set_output(transform="default").fit(_as_rows(encoding.inputs, row))
        slots = [slot for branch in branches for slot in branch.slots]
        exported = Pipeline([("terms", first), ("model", _estimator(model, slots))])
    check_agreement(model, exported, batches, lambda cells: _as_rows(encoding.inputs, cells))
    names = [column.name for column in encoding.inputs]
    if tuple(names) != input_names(len(names)):
        first.feature_names_in_ = np.array(names, object)
    return exported


def _check_exportable(model: Model) -> None:
    others = [str(part) for term in model.parameters.terms for part in term.parts if type(part) not in EXPORTED]
    if others or model.card.family.name not in ESTIMATORS:
        what = f"the term {quoted(others[0])}" if others else f"the family {model.card.family.name}"
        raise Invalid(f"A model with {what} cannot be exported to scikit-learn.", "unsupported_export")
    if (cut := model.card.family.cut) and cut.threshold not in (None, 0.5):
        raise Invalid(
            f"This model predicts at a threshold of {cut.threshold:g}, and a LogisticRegression only at 0.5. "
            "Export a version without threshold, and wrap it in scikit-learn's FixedThresholdClassifier.",
            "unsupported_export",
        )


def _estimator(model: Model, slots: Sequence[int]) -> Any:
    coef, intercept = np.ascontiguousarray(model.parameters.weights[slots].T), np.array(model.parameters.intercept)
    estimator = ESTIMATORS[model.card.family.name]()
    if not is_classifier(estimator):
        estimator.coef_, estimator.intercept_ = coef[0].copy(), intercept[0]
    else:
        estimator.coef_, estimator.intercept_, estimator.classes_ = coef, intercept, model.labels.copy()
    estimator.n_features_in_ = len(slots)
    # scikit-learn has no place for the target's name, and importing looks for it here.
    estimator.linserve_target_ = model.card.target
    return estimator


def _branches(encoding: Encoding) -> list[Branch]:
    """A branch for each category, one for each set of numbers that take the same steps, and one for all products."""
    branches = []
    alike: dict[str, dict[Factor, int]] = {}
    products: dict[Term, int] = {}
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        match _multiplicands(term):
            case [Factor() as factor] if encoding.column(factor).type == "number":
                kind = f"imputed {factor.function}" if factor.input in encoding.fills else factor.function
                alike.setdefault(kind, {})[factor] = span.start
            case [part]:
                branch = _part(encoding, part, sparse=True)
                branches.append(branch._replace(slots=[span.start + slot for slot in branch.slots]))
            case _:
                products[term] = span.start
    for kind, slots in alike.items():
        positions = [encoding.position[factor.input] for factor in slots]
        steps = _part(encoding, next(iter(slots)), sparse=True).transformer
        branches.append(Branch(kind, steps, positions, list(slots.values())))
    return [*branches, _products(encoding, products)] if products else branches


def _products(encoding: Encoding, starts: dict[Term, int]) -> Branch:
    """Each part is computed once. Then every column picks its parts' columns, padded with ones, and multiplies them."""
    parts = {part: _part(encoding, part, sparse=False) for term in starts for part in _multiplicands(term)}
    offsets = dict(zip(parts, accumulate((len(part.slots) for part in parts.values()), initial=1), strict=False))
    depth = max(len(_multiplicands(term)) for term in starts)
    picks, slots = [], []
    for term, start in starts.items():
        factors = _multiplicands(term)
        sizes = [encoding.column(part).slots if isinstance(part, Category) else 1 for part in factors]
        for choice in product(*(enumerate(parts[part].slots, offsets[part]) for part in factors)):
            picks.append([column for column, _ in choice] + [0] * (depth - len(choice)))
            slot = 0
            for size, (_, code) in zip(sizes, choice, strict=True):
                slot = slot * size + code
            slots.append(start + slot)
    steps = make_pipeline(
        _joined(list(parts.values())),
        PolynomialFeatures(degree=1),
        _call(np.take, indices=np.array(picks), axis=1),
        _call(np.prod, axis=2),
    )
    return Branch("products", steps, list(range(len(encoding.inputs))), slots)


def _multiplicands(term: Term) -> list[Part]:
    """The term's parts, with a power written out as a repeated factor."""
    parts = (part for part in term.parts if isinstance(part, Part))
    return [each for p in parts for each in ([p] if isinstance(p, Category) else [replace(p, power=1)] * p.power)]


def _part(encoding: Encoding, part: Part, sparse: bool) -> Branch:
    column = encoding.column(part)
    if isinstance(part, Category):
        steps, slots = _category_steps(column, sparse)
    else:
        steps, slots = _factor_steps(part, column, encoding.fills.get(column.name)), [0]
    return Branch(str(part), make_pipeline(*steps), [encoding.position[column.name]], slots)


def _factor_steps(factor: Factor, column: Input, fill: float | None) -> list[Any]:
    steps = _date_steps() if column.type == "date" else [_call(np.asarray, dtype=float)]
    if type(factor) is IsMissing:
        return [*steps, _call(np.isnan)]
    if fill is not None:
        # A date's fill may fall within a day, which the made-up row cannot say.
        steps.append(SimpleImputer(strategy="constant", fill_value=fill) if column.type == "date" else SimpleImputer())
    return [*steps, _call(np.log)] if type(factor) is Log else steps


def _date_steps() -> list[Any]:
    """Days since 1970. Text is the one form that ISO strings, date objects and every frame's dates all convert to."""
    return [
        _call(np.asarray, dtype=str),
        *(_call(np.strings.replace, old=gap, new="NaT") for gap in ("nan", "None")),
        _call(np.asarray, dtype="datetime64[us]"),
        _call(methodcaller("__sub__", np.datetime64(0, "us"))),
        _call(methodcaller("__truediv__", np.timedelta64(1, "D"))),
    ]


def _category_steps(column: Input, sparse: bool) -> tuple[list[Any], list[int]]:
    """Values become trimmed text, "" for a gap, and then a column per spelling; with the slot of each."""
    steps = [
        _call(np.asarray, dtype=object),
        *(SimpleImputer(missing_values=gap, strategy="constant", fill_value="") for gap in (np.nan, None)),
        _call(np.asarray, dtype=str),
        _call(np.strings.strip),
    ]
    spellings = _spellings(column)
    lowered = dict(zip(np.strings.lower(list(spellings)).tolist(), spellings.values(), strict=True))
    if len(lowered) == len(spellings):
        steps, spellings = [*steps, _call(np.strings.lower)], lowered
    encoder = OneHotEncoder(categories=[np.array(list(spellings), object)], sparse_output=sparse)
    return [*steps, encoder], list(spellings.values())


def _spellings(column: Input) -> dict[str, int]:
    """The slot of each text that a value may become: the level 2 is "2.0" in a column of floats."""
    matcher = LevelMatcher(column.levels)
    numbers = map(float, ("0", "1") if column.levels == BOOLEAN_LEVELS else filter(NUMBER.fullmatch, column.levels))
    texts = [*column.levels, *(text for value in numbers for text in (spelled(value), str(value)))]
    codes = {text: code for text in texts if (code := matcher.code(text)) is not None}
    return codes | ({"": len(column.levels)} if column.imputed else {})


def _call(function: Callable[..., Any], **arguments: Any) -> Any:
    return FunctionTransformer(function, kw_args=arguments or None)


def _joined(branches: Sequence[Branch]) -> Any:
    # scikit-learn needs the names unique, and reserves the double underscore.
    named = [(f"{n} {b.name}".replace("_", " "), b.transformer, b.positions) for n, b in enumerate(branches)]
    return ColumnTransformer(named)


def _as_rows(inputs: Sequence[Input], cells: Matrix) -> Any:
    rows = cells.astype(object)
    for position, column in enumerate(inputs):
        if column.type == "category":
            rows[:, position] = level_values([*column.levels, None], cells[:, position])
        elif column.type == "date":
            rows[:, position] = [None if np.isnan(x) else str(np.datetime64(int(x), "D")) for x in cells[:, position]]
    return rows
