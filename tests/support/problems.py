"""Seeded random tables, and ways to read a card."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "models"


def mixed_table(seed, rows=300):
    """Numbers of very different sizes, two categories, weights, and a target for each kind of model."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(50, 10, rows),
            "b": rng.lognormal(0, 0.5, rows),
            "c": rng.normal(0, 1e-3, rows),
            "city": rng.choice(["Lille", "Lyon", "Nice", "Paris"], rows, p=[0.1, 0.2, 0.3, 0.4]),
            "kind": rng.choice(["flat", "house"], rows),
            "w": rng.uniform(0.5, 3, rows),
        }
    )
    signal = 0.1 * (frame.a - 50) - frame.b + 500 * frame.c + (frame.city == "Nice") + 0.5 * (frame.kind == "house")
    frame["y"] = 10 + signal + rng.normal(0, 1, rows)
    frame["won"] = (signal + 0.5 + rng.logistic(size=rows) > 0).astype(int)
    frame["grade"] = pd.cut(signal + rng.logistic(size=rows), [-np.inf, -1.5, 0.5, np.inf], labels=False)
    frame["grade"] = frame.grade.map({0: "high", 1: "low", 2: "mid"})
    return frame


def with_gaps(frame, columns, share, seed=0):
    rng, gapped = np.random.default_rng(seed), frame.copy()
    for column in columns:
        gapped[column] = gapped[column].mask(rng.random(len(frame)) < share)
    return gapped


def figures(model, field="estimate"):
    return np.array([getattr(c, field) for c in model.card.coefficients], float)


def by_term(model, field="estimate"):
    return {c.term: getattr(c, field) for c in model.card.coefficients}


def note_codes(model):
    return [note.code for note in model.card.notes]


def numbered(row):
    """Rows of which a split needs only the numbers."""
    return SimpleNamespace(row=row)


def held_out_rows(model):
    """Every held-out row of a table small enough to be sampled whole."""
    return model.sample.row[model.sample.held_out]


def multiplying_table(rows=400):
    """The effects of a to f on the count y multiply. `years` has none."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (rows, 6)), columns=list("abcdef"))
    y = 1 + rng.poisson(np.exp(4 + frame.sum(axis=1) / 2) * rng.gamma(50, 1 / 50, rows))
    return frame.assign(years=rng.uniform(1, 3, rows), y=y)
