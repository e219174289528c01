"""A version's training histogram, and how live rows are counted and compared with it.

Time passing is not drift, so time is held still before rows are counted: see `TimeInput`.
"""

import sys

import msgspec
import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model import Model
from linserve.model.parts import Sample
from linserve.server.monitoring.stability import BINS, edges_of, histogram, seen_once, stability_index
from linserve.terms.inputs import Input

# A number may be a time if all its training values are in one of these ranges. Calendar values must also be whole.
CALENDAR_RANGES = ((1800, 2100), (1800_01, 2100_12), (1800_01_01, 2100_12_31))
# Unix times from 2001 to 2100, in seconds, milliseconds, microseconds and nanoseconds.
UNIX_RANGES = tuple((1e9 * scale, 4.1e9 * scale) for scale in (1, 1e3, 1e6, 1e9))


class TimeInput(msgspec.Struct):
    """A date, or a number that may be a time, with its `earliest`, `middle` and `latest` training values.

    Held still, each value from `earliest` to `limit` becomes `middle`, so only a gap or an implausible value shows.
    A date is always held still. A number may be a year of birth or an amount, whose spread matters, so it is held still
    only while it tells the time: while most live rows have its latest training value or a later one.
    """

    position: int
    earliest: float
    middle: float
    latest: float
    limit: float


class Baseline(msgspec.Struct):
    """The training distribution against which drift is measured.

    Its edges derive from training rows, so they never leave the server. The bytes are arrays with a row per feature.

    The features are the inputs and the prediction. With `clocks`, which are the numbers that may be times, all of them
    come a second time with those held still.
    """

    dates: list[TimeInput]
    clocks: list[TimeInput]
    edges: bytes = b""
    counts: bytes = b""
    seen_once: bytes = b""

    @classmethod
    def of(cls, model: Model, sample: Sample) -> "Baseline":
        inputs = model.card.inputs
        cells = np.empty((len(sample.row), len(inputs)))
        for position, column in enumerate(inputs):
            cells[:, position] = sample.columns[column.name]
        if model.card.options.get("test_data") and not sample.held_out.all():
            cells = cells[~sample.held_out]
        baseline = cls(dates=[], clocks=[])
        for position, column in enumerate(inputs):
            known = cells[np.isfinite(cells[:, position]), position]
            if len(known) and (limit := _last_plausible_time(column, known)):
                found = TimeInput(position, float(known.min()), float(np.median(known)), float(known.max()), limit)
                (baseline.dates if column.type == "date" else baseline.clocks).append(found)
        # Scored afresh, since the sample's held-out rows carry another fit's scores.
        values = baseline._features(model, cells, model.predictor.scores(cells))
        edges = np.array([edges_of(feature) for feature in values.T])
        once = np.zeros((len(edges), BINS))
        for position in (position for position, column in enumerate(inputs) if column.levels):
            once[position] = seen_once(cells[:, position], edges[position])
        baseline.edges, baseline.seen_once = edges.tobytes(), once.tobytes()
        baseline.counts = histogram(values, edges).tobytes()
        return baseline

    def count(self, model: Model, cells: Matrix, scores: Matrix) -> Vector:
        """The rows' histogram, flattened, and then how many of them have each clock at its latest or later."""
        counts = histogram(self._features(model, cells, scores), np.frombuffer(self.edges).reshape(-1, BINS - 2))
        return np.append(counts, [np.count_nonzero(cells[:, each.position] >= each.latest) for each in self.clocks])

    def compare(self, counts: Vector, effective_rows: float) -> tuple[Vector, list[int]]:
        """The index of each input and the prediction from a sum of `count`s, and the inputs that were held still."""
        training, once = (np.frombuffer(array).reshape(-1, BINS) for array in (self.counts, self.seen_once))
        live, current = counts[: training.size].reshape(-1, BINS), counts[training.size :]
        views = stability_index(training, live, effective_rows, once).reshape(2 if self.clocks else 1, -1)
        still = [each.position for each, rows in zip(self.clocks, current, strict=True) if rows > live[0].sum() / 2]
        if still:
            views[0, [*still, -1]] = views[1, [*still, -1]]
        return views[0], sorted([*still, *(date.position for date in self.dates)])

    def _features(self, model: Model, cells: Matrix, scores: Matrix) -> Matrix:
        if self.dates:
            cells = _held_still(cells, self.dates)
            scores = model.predictor.scores(cells)
        columns = [cells, _prediction(scores)]
        if self.clocks:
            cells = _held_still(cells, self.clocks)
            columns += [cells, _prediction(model.predictor.scores(cells))]
        return np.concatenate(columns, axis=1)


def _last_plausible_time(column: Input, values: Vector) -> float | None:
    """None for an input that cannot be a time."""
    if column.type != "number":
        return sys.float_info.max if column.type == "date" else None
    ranges = UNIX_RANGES if (values % 1).any() else (*CALENDAR_RANGES, *UNIX_RANGES)
    return next((float(last) for first, last in ranges if first <= values.min() and values.max() <= last), None)


def _held_still(cells: Matrix, inputs: list[TimeInput]) -> Matrix:
    cells = cells.copy()
    for each in inputs:
        values = cells[:, each.position]
        values[(values >= each.earliest) & (values <= each.limit)] = each.middle
    return cells


def _prediction(scores: Matrix) -> Matrix:
    """The score, or with several the class that wins."""
    return scores if scores.shape[1] == 1 else scores.argmax(axis=1)[:, None].astype(float)
