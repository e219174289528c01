"""A version's training histogram, and how live rows are counted and compared with it.

Time passing is not drift, so time is held still before rows are counted: see `TimeInput`.
"""

import msgspec
import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model import Model
from linserve.model.parts import Sample
from linserve.server.monitoring.stability import BINS, edges_of, histogram, seen_once, stability_index
from linserve.terms.inputs import Input

# A number input whose training values are all whole, and within these, may be a calendar year.
FIRST_YEAR, LAST_YEAR = 1800, 2100


class TimeInput(msgspec.Struct):
    """A date or a year, with its `earliest`, `middle` and `latest` training values.

    Held still, each value from `earliest` on becomes `middle`, so that only a gap or too early a value shows.
    A date is always held still. A year may be one of birth or of building, whose spread matters, so it is held still
    only while it tells the time: while most live rows have the latest training year or a later one.
    """

    position: int
    earliest: float
    middle: float
    latest: float


class Baseline(msgspec.Struct):
    """The training distribution against which drift is measured.

    Its edges derive from training rows, so they never leave the server. The bytes are arrays with a row per feature.

    The features are the inputs and the prediction. With `years`, all of them come a second time with those held still.
    """

    dates: list[TimeInput]
    years: list[TimeInput]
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
        baseline = cls(dates=[], years=[])
        for position, column in enumerate(inputs):
            known = cells[np.isfinite(cells[:, position]), position]
            if len(known) and (column.type == "date" or _may_be_year(column, known)):
                found = TimeInput(position, float(known.min()), float(np.median(known)), float(known.max()))
                (baseline.dates if column.type == "date" else baseline.years).append(found)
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
        """The rows' histogram, flattened, and then how many of them have each year at its latest or later."""
        counts = histogram(self._features(model, cells, scores), np.frombuffer(self.edges).reshape(-1, BINS - 2))
        return np.append(counts, [np.count_nonzero(cells[:, year.position] >= year.latest) for year in self.years])

    def compare(self, counts: Vector, effective_rows: float) -> tuple[Vector, list[int]]:
        """The index of each input and the prediction from a sum of `count`s, and the inputs that were held still."""
        training, once = (np.frombuffer(array).reshape(-1, BINS) for array in (self.counts, self.seen_once))
        live, current = counts[: training.size].reshape(-1, BINS), counts[training.size :]
        views = stability_index(training, live, effective_rows, once).reshape(2 if self.years else 1, -1)
        still = [year.position for year, rows in zip(self.years, current, strict=True) if rows > live[0].sum() / 2]
        if still:
            views[0, [*still, -1]] = views[1, [*still, -1]]
        return views[0], sorted([*still, *(date.position for date in self.dates)])

    def _features(self, model: Model, cells: Matrix, scores: Matrix) -> Matrix:
        if self.dates:
            cells = _held_still(cells, self.dates, np.inf)
            scores = model.predictor.scores(cells)
        columns = [cells, _prediction(scores)]
        if self.years:
            cells = _held_still(cells, self.years, LAST_YEAR)
            columns += [cells, _prediction(model.predictor.scores(cells))]
        return np.concatenate(columns, axis=1)


def _may_be_year(column: Input, values: Vector) -> bool:
    in_range = values.min() >= FIRST_YEAR and values.max() <= LAST_YEAR
    return bool(column.type == "number" and in_range and not (values % 1).any())


def _held_still(cells: Matrix, inputs: list[TimeInput], up_to: float) -> Matrix:
    cells = cells.copy()
    for each in inputs:
        values = cells[:, each.position]
        values[(values >= each.earliest) & (values <= up_to)] = each.middle
    return cells


def _prediction(scores: Matrix) -> Matrix:
    """The score, or with several the class that wins."""
    return scores if scores.shape[1] == 1 else scores.argmax(axis=1)[:, None].astype(float)
