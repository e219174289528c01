"""The options that were most likely given, for a card that does not record them.

Release 0.2.0 stored options only as resolved, and an imported model has none. The lists here describe that release,
so they never grow.
"""

from typing import Any

from linserve.model import Card, Model
from linserve.terms.transforms import IsMissing

AS_GIVEN = (
    "target",
    "algorithm",
    "exclude",
    "categorical",
    "intercept",
    "scale",
    "solver",
    "batch_size",
    "initial",
    "log_every",
    "weights",
    "seed",
    "missing_values",
)
# The values that an option could take without being given. Any other value was given.
UNLESS_FOUND: dict[str, tuple[Any, ...]] = {
    "folds": (5,),
    "confidence": (0.95,),
    "variance_ratio": (1,),
    "shuffle": (True,),
    "separator": (",", ";", "|", "\t", "tab", " ", "space"),
}


def guess_given_options(model: Model) -> dict[str, Any]:
    """None stands for an option that was not given."""
    card, resolved = model.card, model.card.options
    notes = {note.code for note in card.notes}
    found = UNLESS_FOUND | {
        "l1_ratio": (0.5 if card.algorithm == "elastic_net" else 0,),
        "test_size": (0.2, 0) if card.rows.used < 50 or resolved.get("test_data") else (0.2,),
    }
    given = {name: resolved.get(name) for name in AS_GIVEN}
    given |= {name: resolved.get(name) for name, values in found.items() if resolved.get(name) not in values}
    given |= {
        "target": resolved.get("target") or card.target,
        "features": _features(model),
        "missing": _missing(card, notes),
        "power": resolved.get("power"),
    }
    if not card.validation:
        given["alpha"] = resolved.get("alpha")
    elif card.algorithm == "logistic" and "separation" not in notes:
        given["alpha"] = "auto"
    if "sheet_chosen" not in notes:
        given["sheet"] = resolved.get("sheet")
    if "encoding_guessed" not in notes and not str(resolved.get("encoding")).startswith("utf"):
        given["encoding"] = resolved.get("encoding")
    # Descent ends before it converges only on a given schedule. One that converged gets the same model without it.
    if not card.converged:
        given |= {name: resolved.get(name) or None for name in ("epochs", "learning_rate")}
    if "imported" in notes and not model.parameters.intercept.any():
        given["intercept"] = 0
    return given


def _features(model: Model) -> list[str]:
    """The model's terms, with "." for its inputs when it starts with each of them."""
    inputs = {column.name for column in model.card.inputs}
    terms = [str(term) for term in model.parameters.terms if all(type(f) is not IsMissing for f in term.factors)]
    if set(terms[: len(inputs)]) != inputs:
        return terms
    return [".", *terms[len(inputs) :]] if len(terms) > len(inputs) else []


def _missing(card: Card, notes: set[str]) -> str | None:
    """auto imputes only the inputs that have gaps, and drops at most a tenth of the rows."""
    if all(column.imputed for column in card.inputs):
        return "impute"
    return "drop" if "rows_dropped" in notes and card.rows.used < 0.9 * card.rows.read else None
