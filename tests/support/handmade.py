"""Models with seeded random weights, and the textbook design matrix to check their predictions against."""

import numpy as np

from linserve.model import Card, Model
from linserve.model.card import Metrics, Provenance, RowCounts
from linserve.model.parts import IntervalModel, Parameters
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import Category, Factor, IsMissing, Log, Power

AREA = Input("area", "number")
ROOMS = Input("Rooms", "number")
AGE = Input("age", "number", imputed=True)
SOLD = Input("sold", "date")
CITY = Input("city", "category", ("Lyon", "Nice", "Paris"))
GARDEN = Input("garden", "category", ("false", "true"))
FLOOR = Input("floor", "category", ("1", "2", "10"), imputed=True)


def term(*parts):
    return Term(tuple(p if isinstance(p, Factor) else Category(p.name) if p.levels else Power(p.name) for p in parts))


def numeric_inputs(count):
    return [Input(f"x{index + 1}", "number") for index in range(count)]


def random_cells(inputs, rows, seed=0, gaps=True):
    rng = np.random.default_rng(seed)
    cells = np.empty((rows, len(inputs)))
    for index, column in enumerate(inputs):
        if column.type == "number":
            cells[:, index] = rng.uniform(0.5, 9, rows).round(4)
        else:
            cells[:, index] = (
                rng.integers(len(column.levels), size=rows) if column.levels else rng.integers(9, size=rows)
            )
        if column.imputed and gaps:
            cells[rng.random(rows) < 0.3, index] = np.nan
    return cells


def design(encoding, cells, values=True):
    """One-hot rows. Without `values`, only which slot of each term a row falls in."""
    matrix = np.zeros((len(cells), encoding.width))
    for each, span in zip(encoding.terms, encoding.spans, strict=True):
        value = encoding.values(each, cells) if values else None
        ((slots, _),) = encoding.slots(each, cells) or [(0, None)]
        matrix[np.arange(len(cells)), span.start + slots] = 1 if value is None else value
    return matrix


def make_model(inputs, terms=None, classes=None, name="houses", algorithm=None, seed=0):
    """By default each input is a term. A linear model has intervals."""
    rng = np.random.default_rng(seed)
    terms = tuple(terms or map(term, inputs))
    fills = {column.name: 4.5 for column in inputs if column.imputed and not column.levels}
    encoding = Encoding(inputs, terms, fills)
    cells = random_cells(inputs, 200, seed)
    means, shares = design(encoding, cells).mean(axis=0), design(encoding, cells, values=False).mean(axis=0)
    outputs = len(classes) if classes and len(classes) > 2 else 1
    algorithm = algorithm or ("logistic" if classes else "linear")
    slots = np.array([slot for span in encoding.spans for slot in range(span.start, span.stop)[-3:]])
    factor = np.triu(rng.normal(size=(len(slots), len(slots)))) / 20
    spread = IntervalModel(slots, means[slots], factor, 1 / 200, 1.5, 17) if algorithm == "linear" else None
    weights = rng.normal(size=(encoding.width, outputs))
    parameters = Parameters(terms, fills, rng.normal(size=outputs) - means @ weights, weights, means, shares, spread)
    card = Card(
        name=name,
        version=3,
        created="2027-01-02T10:00:00Z",
        algorithm=algorithm,
        target="price",
        classes=classes,
        inputs=tuple(inputs),
        coefficients=[],
        rows=RowCounts(200, 200, 0),
        metrics=Metrics({}),
        options={},
        provenance=Provenance([], "0", 0),
    )
    return Model(card, parameters)


def every_kind(**options):
    """A model with each type of input and each kind of term."""
    inputs = [AREA, ROOMS, AGE, SOLD, CITY, GARDEN, FLOOR]
    more = [
        term(Power("area", power=2)),
        term(Log("Rooms")),
        term(IsMissing("age")),
        term(AREA, AGE),
        term(CITY, AREA),
        term(CITY, FLOOR),
        term(GARDEN, IsMissing("age"), FLOOR, CITY),
    ]
    return make_model(inputs, [*map(term, inputs), *more], **options)


def as_values(inputs, cells):
    """Cells as the arrays of plain values that a caller would send."""

    def value(column, cell):
        if np.isnan(cell):
            return None
        if column.type == "date":
            return str(np.datetime64(int(cell), "D"))
        return column.levels[int(cell)] if column.levels else cell

    return [[value(*pair) for pair in zip(inputs, row, strict=True)] for row in cells.tolist()]


def as_objects(inputs, cells):
    return [dict(zip([column.name for column in inputs], row, strict=True)) for row in as_values(inputs, cells)]
