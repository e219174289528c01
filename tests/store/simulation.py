"""How often each kind of retrain is held back: python -m tests.store.simulation [TRIALS]"""

import sys
from collections import Counter
from itertools import product

import numpy as np

from linserve.options import Options
from linserve.store.promotion.gate import judge
from linserve.store.state import State
from linserve.training import train_model

ALGORITHMS = ("linear", "ridge", "lasso", "logistic")
ROWS = (30, 100, 1000)
# The noise's standard deviation, against a signal of 1. These give an r2 of 0.9, 0.5 and 0.1.
NOISE = (1 / 3, 1, 3)


def table(rng, rows, noise, algorithm):
    """Four inputs, of which `key` carries two thirds of the signal. The noise has heavy tails."""
    columns = {name: rng.normal(size=rows) for name in ("key", "b", "c", "junk")}
    signal = (2 * columns["key"] + columns["b"] - columns["c"]) / np.sqrt(6)
    y = signal + noise * rng.standard_t(5, size=rows) * np.sqrt(3 / 5)
    return columns | {"y": y > 0 if algorithm == "logistic" else y}


def retrains(rng, old, noise, algorithm):
    """Each kind of retrain, as its table and the options that change."""
    rows = len(old["y"])
    extra, order = table(rng, rows // 10, noise, algorithm), rng.permutation(rows)
    return {
        "same rows, another order and seed": ({name: cells[order] for name, cells in old.items()}, {"seed": 1}),
        "a tenth more rows": ({name: np.concatenate([cells, extra[name]]) for name, cells in old.items()}, {}),
        "fresh rows from the same source": (table(rng, rows, noise, algorithm), {}),
        "shuffled target": (old | {"y": old["y"][order]}, {}),
        "key input shuffled": (old | {"key": old["key"][order]}, {}),
        "key input left out": (old, {"exclude": ("key",)}),
    }


def held_back(algorithm, rows, noise, trials):
    """For each kind of retrain, in how many of the trials it was held back."""
    counts, state = Counter(), State("default").with_version(1).promoted(1)
    for trial in range(trials):
        rng = np.random.default_rng([trial, rows, int(noise * 10), ALGORITHMS.index(algorithm)])
        old = table(rng, rows, noise, algorithm)
        live = train_model(as_lists(old), Options(target="y", algorithm=algorithm)).with_card(version=1)
        for kind, (new, changes) in retrains(rng, old, noise, algorithm).items():
            model = train_model(as_lists(new), Options(target="y", algorithm=algorithm, **changes))
            counts[kind] += not judge(model.with_card(version=2), live, state, "auto").card.live
    return counts


def as_lists(columns):
    return {name: cells.tolist() for name, cells in columns.items()}


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 10
    for rows, noise in product(ROWS, NOISE):
        counts = [held_back(algorithm, rows, noise, trials) for algorithm in ALGORITHMS]
        print(f"{rows} rows, r2 {1 / (1 + noise**2):.1f}: held back of {trials * len(ALGORITHMS)}")
        for kind in counts[0]:
            print(f"  {kind:<36}{sum(each[kind] for each in counts):4}", flush=True)
