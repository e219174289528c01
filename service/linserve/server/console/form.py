"""The training form, made from the declaration of the options."""

from typing import Any, NamedTuple, get_args

from linserve.model import Card
from linserve.options import AlgorithmName, Field, Options, Reading, fields_of
from linserve.options.parsing import APPLIES_TO, DESCENT_OPTIONS

# The table of columns and the last step of the form set these.
ELSEWHERE = ("name", "target", "exclude", "categorical")
DATA = ("features", "weights", "missing", "test_size", "test_data")
STORING = ("promote", "append")
# The card holds these as they were given. It holds the others as resolved for its own data.
CARRIED = ("solver", "scale", "intercept", "weights", "missing_values", "l1_ratio", "variance_ratio", "batch_size")


class Control(NamedTuple):
    """`applies` lists each "algorithm/solver" that accepts the option."""

    field: Field
    applies: list[str]


def option_groups() -> dict[str, list[Control]]:
    groups: dict[str, list[Control]] = {title: [] for title in ("Model", "Descent", "Data", "Reading", "Storing")}
    for name, field in fields_of(Options).items():
        if name not in ELSEWHERE:
            groups[_group(name)].append(Control(field, _applies(name)))
    return groups


def carried_over(card: Card) -> dict[str, Any]:
    """The choices to start a retrain from."""
    options, inputs = card.options, [column.name for column in card.inputs]
    chosen = {name: options.get(name) for name in CARRIED} | {"algorithm": card.algorithm}
    if not card.validation:
        chosen["alpha"] = options.get("alpha")
    elif card.algorithm == "logistic":
        chosen["alpha"] = "auto"
    if not set(options.get("features") or ()) <= set(inputs):
        chosen["features"] = options["features"]
    declared = fields_of(Options)
    texts = {name: _text(value) for name, value in chosen.items() if value not in (None, [], declared[name].default)}
    columns = {"target": card.target, "inputs": inputs, "categorical": options.get("categorical") or []}
    return {"name": card.name, "options": texts, "columns": columns}


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value).removesuffix(".0")


def _group(name: str) -> str:
    named = {"Descent": DESCENT_OPTIONS, "Data": DATA, "Reading": Reading.__struct_fields__, "Storing": STORING}
    return next((title for title, names in named.items() if name in names), "Model")


def _applies(name: str) -> list[str]:
    """auto turns out linear or logistic. Deming has one solver, so it is offered no choice."""
    algorithms = APPLIES_TO.get(name, get_args(AlgorithmName))
    if name == "solver" or name in DESCENT_OPTIONS:
        algorithms = tuple(algorithm for algorithm in algorithms if algorithm != "deming")
    if "linear" in algorithms:
        algorithms = ("auto", *algorithms)
    solvers = ("gradient",) if name in DESCENT_OPTIONS else fields_of(Options)["solver"].words
    return [f"{algorithm}/{solver}" for algorithm in algorithms for solver in solvers]
