"""The training form, made from the declaration of the options."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from msgspec.structs import replace

from linserve.options import Field, Options, Reading, fields_of
from linserve.options.parsing import DESCENT_OPTIONS, inapplicable

# The table of columns, the last step of the form and Retrain set these, and the Versions page trains from feedback.
ELSEWHERE = ("name", "target", "exclude", "categorical", "like", "reset", "from_feedback", "feedback_days")
# The group of the form's one main choice, which stands outside the other options.
MAIN = "Shape"
DATA = ("features", "weights", "exposure", "missing", "test_size", "test_data", "group_by", "order_by")
STORING = ("promote", "append", "keep_versions")


class Control(NamedTuple):
    """One field of the form.

    `applies` lists each "algorithm/solver" that accepts the option, and "append" if an append does.
    """

    field: Field
    applies: list[str]
    value: str


def option_groups(values: Mapping[str, Any]) -> dict[str, list[Control]]:
    """The controls by heading, filled with `values`."""
    groups: dict[str, list[Control]] = {title: [] for title in (MAIN, "Model", "Descent", "Data", "Reading", "Storing")}
    for name, field in fields_of(Options).items():
        if name not in ELSEWHERE:
            groups[_group(name)].append(Control(field, _applies(field), as_text(values.get(name, ""))))
    return groups


def as_text(value: Any) -> str:
    """An option's value as a user would type it."""
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _group(name: str) -> str:
    named = {"Descent": DESCENT_OPTIONS, "Data": DATA, "Reading": Reading.__struct_fields__, "Storing": STORING}
    named[MAIN] = ("curves",)
    return next((title for title, names in named.items() if name in names), "Model")


def _applies(field: Field) -> list[str]:
    declared = fields_of(Options)
    settings = product(declared["algorithm"].words, declared["solver"].words)
    accepting = [f"{algorithm}/{solver}" for algorithm, solver in settings if _is_accepted(field, algorithm, solver)]
    # An append takes the live version's options, apart from those that concern one table or one run.
    is_per_run = not field.is_inherited or field.name in (*Reading.__struct_fields__, "test_size")
    return [*accepting, "append"] if is_per_run else accepting


def _is_accepted(field: Field, algorithm: Any, solver: Any) -> bool:
    """Whether training takes any value of the option but its default, alone or with one of the flags set."""
    known = None if algorithm == "auto" else algorithm
    options = Options(algorithm=algorithm, solver=solver)
    # A solver that the algorithm refuses is hidden, and so is not sent.
    if "solver" in inapplicable(options, known):
        options = Options(algorithm=algorithm)
    values: list[Any] = [("1",) if field.is_list else 1]
    if field.is_choice:
        values = [word for word in field.words if word != field.default]
    flags: list[dict[str, Any]] = [
        {},
        *({name: True} for name, other in fields_of(Options).items() if other.is_flag and not other.default),
    ]
    trials = (replace(options, **(flag | {field.name: value})) for flag, value in product(flags, values))
    return any(field.name not in inapplicable(trial, known) for trial in trials)
