"""A few versions of a model, as the rows of one table."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from linserve.model import Card
from linserve.report.wording import ABSENT, METRICS, figure, metric, shown
from linserve.store import Listed

MOST_VERSIONS = 4
MOST_TERMS = 100
COMPARED_METRICS = ("r2", "rmse", "mae", "accuracy", "auc", "precision", "recall")


class Row(NamedTuple):
    name: str
    cells: list[str]


def chosen_versions(versions: Sequence[Listed], asked: Sequence[int], viewed: int | None) -> list[int]:
    """Those asked for; or the one in view, the live one and the newest, up to three. The newest comes first."""
    readable = [line.version for line in reversed(versions) if line.version and not line.error]
    usual = dict.fromkeys([viewed, *(line.version for line in versions if line.live), *readable])
    wanted = [n for n in asked if n in readable] or [n for n in usual if n in readable][:3]
    return [n for n in readable if n in wanted][:MOST_VERSIONS]


def compared(cards: Sequence[Card]) -> dict[str, list[Row]]:
    """Rows by heading, with a cell for each card."""
    sections = {
        "Fit": [
            Row("Algorithm", [card.algorithm for card in cards]),
            Row("Target", [shown(card.target, 40) for card in cards]),
            Row("Inputs", [figure(len(card.inputs)) for card in cards]),
            Row("Rows", [figure(card.rows.used or None) for card in cards]),
            Row("Alpha", [figure(card.options.get("alpha")) for card in cards]),
        ],
        "On test rows": _metrics([card.metrics.test or {} for card in cards]),
        "On training rows": _metrics([card.metrics.train for card in cards]),
    }
    terms, is_whole = _coefficients(cards)
    sections["Coefficients" if is_whole else f"The first {MOST_TERMS} coefficients"] = terms
    filled = {title: [row for row in rows if set(row.cells) != {ABSENT}] for title, rows in sections.items()}
    return {title: rows for title, rows in filled.items() if rows}


def _metrics(sides: Sequence[dict[str, float | None]]) -> list[Row]:
    return [Row(METRICS[name], [metric(side.get(name), name) for side in sides]) for name in COMPARED_METRICS]


def _coefficients(cards: Sequence[Card]) -> tuple[list[Row], bool]:
    estimates = [{(c.term, c.label): c.estimate for c in card.coefficients} for card in cards]
    keys = list(dict.fromkeys(key for known in estimates for key in known))
    rows = [
        Row(
            shown(term) + ("" if label is msgspec.UNSET else f" ({shown(label)})"),
            [figure(known.get((term, label))) for known in estimates],
        )
        for term, label in keys[:MOST_TERMS]
    ]
    return rows, len(keys) <= MOST_TERMS
