"""Example requests, written for the models that the store has. Those that change anything touch only the model demo."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Row = dict[str, Any]


class Subject(NamedTuple):
    """A live model for examples to name, with a `row` that it accepts and a plausible `target` for that row."""

    name: str
    version: int
    row: Row
    target: Row
    has_intervals: bool = False
    is_classifier: bool = False

    @property
    def path(self) -> Row:
        """Every variable of a path that names a model."""
        return {"ref": self.name, "name": self.name, "version": self.version, "alias": "live"}

    @property
    def values(self) -> list[Any]:
        return list(self.row.values())

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.values)


class Request(NamedTuple):
    """A text `body` is CSV. Each of `parameters` goes in the path if the route has it there, and else in the query."""

    body: Any = None
    parameters: Mapping[str, Any] = {}


class Example(NamedTuple):
    """One example of an operation. `request` writes the example for a model, which must be one that it `suits`."""

    summary: str
    request: Callable[[Subject], Request]
    suits: Callable[[Subject], bool] = lambda _: True


def requests_for(examples: Sequence[Example], subjects: Sequence[Subject]) -> dict[str, Request]:
    """Each example by its summary, written for the first model that suits it. One that suits none is left out."""
    chosen = ((example, next(filter(example.suits, subjects), None)) for example in examples)
    return {example.summary: example.request(subject) for example, subject in chosen if subject}


def _csv(*rows: Row) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def _fixed(summary: str, body: Any, **parameters: Any) -> Example:
    return Example(summary, lambda _: Request(body, parameters))


def _tensor(name: str, shape: list[int], data: list[Any]) -> Row:
    return {"name": name, "shape": shape, "datatype": "BYTES" if isinstance(data[0], str) else "FP64", "data": data}


def _tensor_per_input(model: Subject) -> Request:
    outputs = {"outputs": [{"name": "predict"}, {"name": "predict_proba"}]} if model.is_classifier else {}
    inputs = [_tensor(name, [1], [value]) for name, value in model.row.items()]
    return Request({"inputs": inputs} | outputs, model.path)


SALES = [{"area": area, "price": price} for area, price in [(50, 52), (79, 65), (100, 93), (138, 145)]]
# What the first example of training makes. It stands in while the store has no live model.
DEMO = Subject("demo", 1, {"area": 100}, {"price": 93}, has_intervals=True)
TO_DEMO = {"name": DEMO.name, "target": "price"}
CSV_REPLY = _csv({"prediction": 92.58}, {"prediction": 126.4})

AS_CSV = Example("CSV", lambda m: Request(_csv(m.row), {"model": m.name}))
PREDICT = (
    Example("Rows by name", lambda m: Request({"model": m.name, "instances": [m.row]})),
    Example(
        "Arrays, with intervals",
        lambda m: Request({"model": f"{m.name}@{m.version}", "instances": [m.values], "interval": 0.95}),
        lambda m: m.has_intervals,
    ),
    Example("Explained", lambda m: Request({"model": m.name, "instances": [m.row], "explain": True})),
    AS_CSV,
)
TRAIN = (
    _fixed("Rows", TO_DEMO | {"data": SALES}),
    _fixed("Ridge", TO_DEMO | {"algorithm": "ridge", "alpha": 0.01, "data": SALES}),
    _fixed("Arrays", {"name": DEMO.name, "X": [[1], [2], [3], [4]], "y": [3.1, 4.9, 7.2, 8.8]}),
    _fixed("CSV", _csv(*SALES), **TO_DEMO),
)
EVALUATE = (
    Example("Rows", lambda m: Request({"model": m.name, "data": [m.row | m.target]})),
    Example("CSV", lambda m: Request(_csv(m.row | m.target), {"model": m.name})),
)
INFER = (
    Example("A tensor per input", _tensor_per_input),
    Example(
        "One tensor",
        lambda m: Request({"inputs": [_tensor("x", [1, len(m.row)], m.values)]}, m.path),
        lambda m: m.is_numeric,
    ),
)
TENSORFLOW = (
    Example("Instances", lambda m: Request({"instances": [m.values]}, m.path)),
    Example("Columns", lambda m: Request({"inputs": {name: [value] for name, value in m.row.items()}}, m.path)),
)
MLFLOW = (
    Example(
        "A frame",
        lambda m: Request({"dataframe_split": {"columns": list(m.row), "data": [m.values]}}, {"model": m.name}),
    ),
    Example("Records", lambda m: Request({"dataframe_records": [m.row]}, {"model": m.name})),
    AS_CSV,
)
READ = (Example("A live model", lambda m: Request(None, m.path)),)
PROMOTE = (_fixed("Make version 1 of demo live", {"version": 1}, name=DEMO.name, alias="live"),)
ROLL_BACK = (_fixed("Leave version 1 of demo", {"from_version": 1}, name=DEMO.name),)
DELETE = (_fixed("One version of demo", None, ref="demo@3"), _fixed("All of demo", None, ref=DEMO.name, force=True))
FEEDBACK = (
    _fixed("Outcomes by id", {"model": DEMO.name, "ids": ["a17", "a18"], "actuals": [93, 145]}),
    _fixed("CSV", _csv(*SALES), model=DEMO.name),
)
ERASE = (_fixed("One id of demo", None, name=DEMO.name, id="a17"),)
RECORD = (_fixed("Record all of demo for 30 days", {"share": 1, "keep_days": 30}, name=DEMO.name),)
ON_DEMO = (_fixed("Demo", None, name=DEMO.name),)
CANARY = (_fixed("Give version 2 of demo a tenth", {"version": 2, "share": 0.1}, name=DEMO.name),)
LATER_SALES = [{"area": area, "price": price} for area, price in [(45, 49), (66, 61), (90, 88), (120, 121)]]
COMPARE = (
    _fixed("Rows", {"a": "demo@1", "b": "demo@2", "data": LATER_SALES}),
    _fixed("CSV", _csv(*LATER_SALES), a="demo@1", b="demo@2"),
)
