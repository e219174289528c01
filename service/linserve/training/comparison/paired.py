"""Each metric of two versions on the same rows, with a confidence interval for the difference.

The interval rests on each row's difference, so the noise that both versions share cancels.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.families import Family, Gaussian
from linserve.families.metrics.influence import Influence
from linserve.model import Card, Model
from linserve.model.comparison import Comparison, Difference
from linserve.model.hashing import Hashes
from linserve.model.metric_names import METRICS, finite
from linserve.options.comparing import CompareOptions
from linserve.tables import CellReader, bound_to, inherited_reading, open_source
from linserve.tables.table import Source, Table
from linserve.terms.inputs import Input
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note
from linserve.training.comparison.overlap import overlap
from linserve.training.comparison.row_hashes import RowHasher, TargetReader
from linserve.training.design.rows import Target
from linserve.training.evaluation import read_labelled
from linserve.training.validation.confidence import FEWEST_UNITS, ScoredRows, Units

# With fewer fresh rows than this, held-out training rows join them.
ENOUGH_ROWS = 100
DECIDING = ("pinball", "log_loss", "rmse")
KEY_COLUMNS = ("weights", "group_by", "order_by")
KEEP = "To compare on them all the same, set trained_rows to keep."


class VersionScores(NamedTuple):
    """A version's view of every row. `y` is NaN where it has no usable target, and `keys` are further columns."""

    scores: Matrix
    y: Vector
    hashes: Hashes
    has_inputs: Mask
    keys: dict[str, Vector]


def compare_models(a: Model, b: Model, data: Any, options: CompareOptions, ids: Hashes | None = None) -> Comparison:
    """`ids` are the hashed ids of the rows, if they are labelled traffic."""
    check_comparable(a.card, b.card)
    models, notes = (a, b), _aim_notes(a.card, b.card)
    markers = [marker for model in models for marker in model.card.options.get("missing_values") or ()]
    reading = inherited_reading(a.card.options | {"missing_values": markers}, options)
    with open_source(bound_to(data, a.card.inputs, a.card.target), reading) as source:
        if (inputs := _shared_inputs(a.card, b.card)) is None:
            sides = [_score(model, _read(source, model.card, model.card.inputs)) for model in models]
        else:
            table = _read(source, a.card, inputs)
            sides = [_score(model, table) for model in models]
    if len(sides[0].y) != len(sides[1].y):
        raise Invalid("The two versions find different rows in the table. Remove its blank rows.", "unreadable_file")
    weights = _weights(*sides)
    usable = _usable(models, sides, weights, notes)
    kept, trained, held_out = _untrained(models, sides, usable, ids, options.trained_rows == "keep", notes)
    keys = {name: values[kept] for side in sides for name, values in side.keys.items()}
    rows = int(kept.sum())
    figures = (np.zeros((rows, 0)), np.zeros(rows), weights[kept], np.ones(rows, bool))
    units = Units(ScoredRows(*figures, keys.get("group_by"), keys.get("order_by")))
    if units.count < FEWEST_UNITS:
        raise Invalid(f"A comparison needs {FEWEST_UNITS} rows or groups, and there are {units.count}.", "no_rows")
    differences = _differences(a.card, b.card, [(side.scores[kept], side.y[kept]) for side in sides], units)
    name = options.metric or next((name for name in DECIDING if name in differences), DECIDING[-1])
    if name not in differences:
        message = f"metric cannot be {quoted(name)} for these versions and rows. {suggestion(name, differences)}"
        raise Invalid(message, "invalid_option")
    return Comparison(
        **msgspec.structs.asdict(differences[name]),
        a_version=a.card.reference,
        b_version=b.card.reference,
        rows=rows,
        trained_rows=trained,
        held_out_rows=held_out,
        metrics=list(differences.values()),
        notes=notes,
    )


def check_comparable(a: Card, b: Card) -> None:
    names = f"{a.reference} and {b.reference}"
    if fold(a.target) != fold(b.target):
        raise Invalid(f"{names} predict different columns, {listed([a.target, b.target])}.", "incomparable_versions")
    if bool(a.classes) != bool(b.classes) and any(isinstance(label, str) for label in a.classes or b.classes or ()):
        raise Invalid(f"Of {names}, one predicts a number and the other a text.", "incomparable_versions")


def _aim_notes(a: Card, b: Card) -> list[Note]:
    aims = [card.options.get("quantile") for card in (a, b)]
    if len({aim or 0.5 for aim in aims}) == 1:
        return []
    message = "The versions aim at different quantiles of the target, so these metrics favour the more central one."
    return [Note("different_quantiles", message)]


def _shared_inputs(a: Card, b: Card) -> list[Input] | None:
    """The inputs of both versions, if they read every column alike, so that the table need be read only once."""
    inputs = {fold(column.name): column for column in (*a.inputs, *b.inputs)}
    roles = [(Target.of(card).input, *map(card.options.get, KEY_COLUMNS)) for card in (a, b)]
    is_alike = roles[0] == roles[1] and all(inputs[fold(column.name)] == column for column in a.inputs)
    return list(inputs.values()) if is_alike else None


def _read(source: Source, card: Card, inputs: Sequence[Input]) -> Table:
    table, _ = read_labelled(source, inputs, Target.of(card), *map(card.options.get, ("weights", "group_by")))
    if not table.rows:
        raise Invalid("The table has no rows to compare on.", "no_rows")
    return table


@np.errstate(all="ignore")
def _score(model: Model, table: Table) -> VersionScores:
    card, target = model.card, Target.of(model.card)
    inputs, targets = CellReader(table, card.inputs), TargetReader(table, target)
    hasher, names = RowHasher.of(model), Names(table.columns)
    hashed = [card.inputs.index(column) for column in hasher.inputs]
    needed = [not column.imputed for column in card.inputs]
    keys = {key: names.get(card.options.get(key) or "") for key in KEY_COLUMNS}
    parts = []
    for block in table.blocks:
        cells, y = inputs.cells(block), targets(block)
        has_inputs = ~np.isnan(cells[:, needed]).any(axis=1)
        parts.append((model.predictor.scores(cells), y, hasher(cells[:, hashed], np.nan_to_num(y)), has_inputs))
    scores, y, hashes, has_inputs = map(np.concatenate, zip(*parts, strict=True))
    columns = {key: np.concatenate([b.cells([name])[:, 0] for b in table.blocks]) for key, name in keys.items() if name}
    # fmax takes the other operand in place of a NaN.
    return VersionScores(
        scores, y, hashes, has_inputs, {key: np.fmax(values, -np.inf) for key, values in columns.items()}
    )


def _weights(a: VersionScores, b: VersionScores) -> Vector:
    """Weights apply if both versions take the same ones."""
    own, other = a.keys.get("weights"), b.keys.get("weights")
    return own if own is not None and other is not None and np.array_equal(own, other) else np.ones(len(a.y))


@np.errstate(all="ignore")
def _usable(models: Sequence[Model], sides: Sequence[VersionScores], weights: Vector, notes: list[Note]) -> Mask:
    can_score = [
        side.has_inputs & ~np.isnan(side.y) & np.isfinite(model.card.family.mean(side.scores)).all(axis=1)
        for model, side in zip(models, sides, strict=True)
    ]
    usable: Mask = can_score[0] & can_score[1] & (weights > 0)
    if not usable.any():
        message = (
            f"No row has every input of both versions and a {quoted(models[0].card.target)} that both can predict."
        )
        raise Invalid(message, "no_rows")
    if skipped := int((~usable).sum()):
        message = f"{skipped:,} of {len(usable):,} rows lack a usable target, input or weight, and were left out."
        notes.append(Note("rows_not_measured", message))
    for model, own, other in zip(models, can_score, can_score[::-1], strict=True):
        if alone := int((own & ~other).sum()):
            message = f"Only {model.card.reference} can be measured on {alone:,} of those rows."
            notes.append(Note("rows_of_one_version", message))
    return usable


def _untrained(
    models: Sequence[Model],
    sides: Sequence[VersionScores],
    usable: Mask,
    ids: Hashes | None,
    keep: bool,
    notes: list[Note],
) -> tuple[Mask, int, int]:
    """The rows to compare, and the counts of trained and of held-out ones. A held-out row's scores are replaced."""
    overlaps = [overlap(model, side.hashes, ids) for model, side in zip(models, sides, strict=True)]
    for model, found in zip(models, overlaps, strict=True):
        if not found.is_certain:
            why = "its rows are too much alike to tell apart" if model.sample else "it has no record of them"
            message = f"Rows that {model.card.reference} was trained on may have been missed, because {why}."
            notes.append(Note("trained_rows_unknown", message))
    trained = usable & (overlaps[0].trained | overlaps[1].trained)
    if not (count := int(trained.sum())):
        return usable, 0, 0
    who = " or ".join(m.card.reference for m, each in zip(models, overlaps, strict=True) if each.trained.any())
    fact = f"{count:,} of {usable.sum():,} rows are, or may be, among those that {who} was trained on"
    if keep:
        notes.append(Note("trained_rows_kept", f"{fact}, which flatters it."))
        return usable, count, 0
    kept, held_out = usable & ~trained, 0
    if kept.sum() < ENOUGH_ROWS:
        fresh, kept = int(kept.sum()), usable.copy()
        for side, found in zip(sides, overlaps, strict=True):
            side.scores[found.held_out] = found.scores
            kept &= ~found.trained | np.isin(np.arange(len(kept)), found.held_out)
        held_out = int(kept.sum()) - fresh
    if kept.sum() < FEWEST_UNITS:
        raise Invalid(f"{fact}, which leaves too few. Compare on newer rows. {KEEP}", "only_trained_rows")
    rest = f", apart from {held_out:,} test rows, which are scored by the fit that never saw them" if held_out else ""
    notes.append(Note("trained_rows_skipped", f"{fact}. They were left out{rest}."))
    return kept, count, held_out


@np.errstate(all="ignore")
def _differences(a: Card, b: Card, sides: Sequence[tuple[Matrix, Vector]], units: Units) -> dict[str, Difference]:
    as_numbers = bool(a.classes) != bool(b.classes)
    views = [_view(card, *side, as_numbers) for card, side in zip((a, b), sides, strict=True)]
    (of_a, by_a), (of_b, by_b) = (_measured(*view, units.counted) for view in views)
    differences: dict[str, Difference] = {}
    for name, metric in METRICS.items():
        values = finite(of_a.get(name)), finite(of_b.get(name))
        if values[0] is None or values[1] is None or name not in by_a.keys() & by_b.keys():
            continue
        if not _means_the_same(name, a, b) or any(
            values == (each.a, each.b) for each in differences.values() if name == "cost"
        ):
            continue
        gap = values[1] - values[0]
        by_row = gap + _linearised(by_b[name], units.counted) - _linearised(by_a[name], units.counted)
        low, high = units.interval(Influence(by_row, (-math.inf, math.inf)))
        if math.isfinite(low + high):
            winner: Literal["a", "b"] = "b" if (gap < 0) == (metric.better == "lower") else "a"
            low, high = min(low, gap), max(high, gap)
            differences[name] = Difference(
                name, values[0], values[1], gap, low, high, None if low <= 0 <= high else winner
            )
    return differences


def _view(card: Card, scores: Matrix, y: Vector, as_numbers: bool) -> tuple[Family, Matrix, Vector]:
    """Beside a regression, a classifier predicts the expected value of its classes."""
    if not (as_numbers and card.classes):
        return card.family, scores, y
    classes = np.array(card.classes, float)
    _, probabilities = card.family.predict(scores, classes, None)
    assert probabilities is not None
    return Gaussian(), probabilities @ classes[:, None], classes[y.astype(np.intp)]


def _measured(
    family: Family, scores: Matrix, y: Vector, weights: Vector
) -> tuple[dict[str, Any], dict[str, Influence]]:
    metrics = family.test_metrics([family.totals(scores, y, weights, scores, 1)], True)
    return metrics, dict(family.influences(scores, y, weights, True))


def _means_the_same(name: str, a: Card, b: Card) -> bool:
    if name == "cost":
        # Half the squared error says nothing that the RMSE does not.
        return a.family == b.family and not a.family.is_quadratic
    if name == "pinball":
        return a.options.get("quantile") == b.options.get("quantile")
    return not METRICS[name].of_positive or (a.classes, a.family.positive_class) == (b.classes, b.family.positive_class)


def _linearised(influence: Influence, weights: Vector) -> Vector:
    """How far each row moves the finished metric, by the delta method."""
    mean = float(weights @ influence.values / weights.sum())
    if not (step := 1e-6 * abs(mean)) or not math.isfinite(step):
        return influence.values - mean
    slope = (influence.finish(mean + step) - influence.finish(mean)) / step
    return slope * (influence.values - mean)
