"""How often each kind of retrain is held back.

    python -m tests.store.promotion.simulation [--trials N] [--seed N] [FOLDER]

FOLDER holds the public tables in `PUBLIC`, as CSV files from Rdatasets, such as AER/CPS1985.csv.
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import linserve
from linserve.store.promotion.gate import judge
from linserve.store.state import State

ALGORITHMS = ("linear", "ridge", "lasso", "logistic")
ROWS = (30, 100, 1000)
R2 = (0.999, 0.9, 0.5, 0.1)
# Each table's target, its strongest numeric input, and the other inputs.
PUBLIC = {
    "AER/HousePrices": ("price", "lotsize", "bedrooms bathrooms stories aircon prefer"),
    "AER/CPS1985": ("wage", "education", "experience gender union"),
    "AER/CASchools": ("read", "lunch", "income english expenditure"),
    "AER/NMES1988": ("visits", "chronic", "age school insurance health"),
    "ISLR/Auto": ("mpg", "weight", "year horsepower"),
    "ISLR/Credit": ("Balance", "Limit", "Income Cards Age Student"),
    "ISLR/Hitters": ("Salary", "CRBI", "Hits Walks Years Division"),
    "MASS/Boston": ("medv", "lstat", "rm crim dis ptratio nox"),
    "datasets/faithful": ("eruptions", "waiting", ""),
    "datasets/mtcars": ("mpg", "wt", "hp"),
    "datasets/quakes": ("mag", "stations", "depth lat"),
    "ggplot2/diamonds": ("price", "carat", "cut color clarity"),
    "AER/SwissLabor": ("participation", "income", "age education youngkids foreign"),
    "ISLR/Default": ("default", "balance", "income student"),
    "ISLR/OJ": ("Purchase", "LoyalCH", "PriceDiff SpecialCH"),
    "MASS/Pima.te": ("type", "glu", "bmi age ped npreg"),
    "carData/Mroz": ("lfp", "k5", "age wc lwg inc"),
    "carData/Wells": ("switch", "arsenic", "distance education"),
}
SOUND = ("Same rows, new order", "A tenth more rows", "Fresh rows", "Target up a tenth", "Key input moved up")
FAULTY = (
    "Target in thousands",
    "Target logged",
    "Labels flipped",
    "Key input in other units",
    "Target shuffled",
    "Key input shuffled",
)


def synthetic(rng, rows, r2, algorithm):
    """Four inputs, of which `key` carries two thirds of the signal. The noise has heavy tails."""
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["key", "b", "c", "junk"])
    noise = rng.standard_t(5, size=rows) * np.sqrt(3 / 5)
    y = np.sqrt(r2 / 6) * (2 * frame.key + frame.b - frame.c) + np.sqrt(1 - r2) * noise
    return frame.assign(key=100 + 25 * frame.key, y=y > 0 if algorithm == "logistic" else 200_000 + 15_000 * y)


def retrains(rng, old, spare):
    """Each kind of retrain's table. `spare` has twice as many rows as `old`, from the same source."""
    rows, order = len(old), rng.permutation(len(old))
    fresh = spare[:rows]
    tables = {
        "Same rows, new order": old.iloc[order],
        "A tenth more rows": pd.concat([old, fresh[: rows // 10]]),
        "Fresh rows": fresh,
        "Key input moved up": spare.loc[spare.key[: rows * 5 // 4].nlargest(rows).index.sort_values()],
        "Key input in other units": fresh.assign(key=fresh.key * rng.choice([2.2, 1 / 2.54, 10.76, 1 / 1000])),
        "Target shuffled": fresh.assign(y=fresh.y.to_numpy()[order]),
        "Key input shuffled": fresh.assign(key=fresh.key.to_numpy()[order]),
    }
    if old.y.dtype == bool:
        return tables | {"Labels flipped": fresh.assign(y=~fresh.y)}
    return tables | {
        "Target up a tenth": fresh.assign(y=1.1 * fresh.y),
        "Target in thousands": fresh.assign(y=fresh.y / 1000),
        "Target logged": fresh.assign(y=np.log1p(fresh.y)),
    }


def trial(rng, frame, algorithm):
    """Whether each kind of retrain is held back, when a random third of `frame` trained the live version."""
    frame = frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)
    old, spare = frame[: len(frame) // 3], frame[len(frame) // 3 :]
    # A few rows can separate two classes, and a cross-validated penalty would then take most of the time.
    options = {"algorithm": algorithm, "alpha": 0.1 / len(old) if algorithm == "logistic" else None}
    live = linserve.train(old, target="y", **options).with_card(version=1)
    state = State("default").with_version(1).promoted(1)
    return {
        kind: not judge(linserve.train(new, like=live).with_card(version=2), live, state, "auto").card.live
        for kind, new in retrains(rng, old, spare).items()
    }


def tally(outcomes):
    """For each kind of retrain, how many were held back and how many were tried."""
    held, tried = Counter(), Counter()
    for outcome in outcomes:
        held.update(kind for kind, was_held in outcome.items() if was_held)
        tried.update(outcome.keys())
    return {kind: (held[kind], tried[kind]) for kind in tried}


def on_synthetic(rows, r2, trials, algorithms=ALGORITHMS, seed=0):
    rng = np.random.default_rng([seed, rows, round(1000 * r2)])
    return tally(trial(rng, synthetic(rng, 3 * rows, r2, each), each) for each in algorithms for _ in range(trials))


def on_public(folder, trials, seed):
    """The outcomes for tables that give under 100 rows to each version, and for the others."""
    rng, outcomes = np.random.default_rng(seed), {"under 100": [], "100 or more": []}
    for name, (target, key, others) in PUBLIC.items():
        frame = pd.read_csv(folder / f"{name}.csv")[[target, key, *others.split()]].dropna()
        frame = frame.rename(columns={target: "y", key: "key"})
        is_number = pd.api.types.is_numeric_dtype(frame.y)
        frame = frame if is_number else frame.assign(y=frame.y == frame.y.max())
        size = "under 100" if len(frame) < 300 else "100 or more"
        outcomes[size] += [trial(rng, frame, "linear" if is_number else "logistic") for _ in range(trials)]
    return {size: tally(each) for size, each in outcomes.items()}


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_counts(rows, source, counts):
    print_row(rows, source, *("{}/{}".format(*counts.get(kind, (0, 0))) for kind in SOUND + FAULTY))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print_row("Rows", "Table", *SOUND, *FAULTY)
    print_row(*["---"] * (2 + len(SOUND + FAULTY)))
    for rows, r2 in product(ROWS, R2):
        print_counts(f"{rows:,}", f"r2 {r2}", on_synthetic(rows, r2, given.trials, seed=given.seed))
    for size, counts in on_public(given.folder, given.trials, given.seed).items() if given.folder else ():
        print_counts(size, "Public", counts)
