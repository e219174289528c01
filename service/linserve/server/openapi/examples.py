"""Requests that run on a store trained from models/*.toml. Those that change anything touch only the model demo."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Example(NamedTuple):
    """A text `body` is CSV. Each of `parameters` goes in the path if the route has it there, and else in the query."""

    summary: str
    body: Any = None
    parameters: Mapping[str, Any] = {}


HOUSE = {"area": 100, "rooms": 2}
SUBSCRIBER = {"months": 4, "support_calls": 3, "plan": "monthly"}
SALES = [{"area": area, "price": price} for area, price in [(50, 52), (79, 65), (100, 93), (138, 145)]]
SALES_CSV = "area,price\n" + "".join("{area},{price}\n".format_map(sale) for sale in SALES)
DEMO = {"name": "demo", "target": "price"}
# Every variable of a path that names a model.
HOUSES = {"ref": "houses", "name": "houses", "version": 1, "alias": "live"}
CHURN = HOUSES | {"name": "churn"}

PREDICT = (
    Example("Rows by name", {"model": "houses", "instances": [HOUSE]}),
    Example("Arrays, with intervals", {"model": "houses@1", "instances": [[100, 2], [140, 3]], "interval": 0.95}),
    Example("A classifier, explained", {"model": "churn", "instances": [SUBSCRIBER], "explain": True}),
    Example("CSV", "area,rooms\n100,2\n140,3\n", {"model": "houses"}),
)
TRAIN = (
    Example("Rows", DEMO | {"data": SALES}),
    Example("Ridge", DEMO | {"algorithm": "ridge", "alpha": 0.01, "data": SALES}),
    Example("Arrays", {"name": "demo", "X": [[1], [2], [3], [4]], "y": [3.1, 4.9, 7.2, 8.8]}),
    Example("CSV", SALES_CSV, DEMO),
)
EVALUATE = (
    Example("Rows", {"model": "houses-area", "data": SALES}),
    Example("CSV", SALES_CSV, {"model": "houses-area"}),
)
INFER = (
    Example("One tensor", {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [100, 2]}]}, HOUSES),
    Example(
        "A tensor per input",
        {
            "inputs": [
                {"name": name, "shape": [1], "datatype": "BYTES" if name == "plan" else "FP64", "data": [value]}
                for name, value in SUBSCRIBER.items()
            ],
            "outputs": [{"name": "predict"}, {"name": "predict_proba"}],
        },
        CHURN,
    ),
)
TENSORFLOW = (
    Example("Instances", {"instances": [[100, 2]]}, HOUSES),
    Example("Columns", {"inputs": {name: [value] for name, value in SUBSCRIBER.items()}}, CHURN),
)
MLFLOW = (
    Example("A frame", {"dataframe_split": {"columns": list(HOUSE), "data": [[100, 2]]}}, {"model": "houses"}),
    Example("Records", {"dataframe_records": [SUBSCRIBER]}, {"model": "churn"}),
)
READ = (Example("houses", None, HOUSES),)
PROMOTE = (Example("Make version 1 live", {"version": 1}, {"name": "demo", "alias": "live"}),)
ROLL_BACK = (Example("Leave version 1", {"from_version": 1}, {"name": "demo"}),)
DELETE = (Example("One version", None, {"ref": "demo@3"}), Example("A model", None, {"ref": "demo", "force": True}))
