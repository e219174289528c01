"""How often the 95% intervals of test metrics hold the truth: `python -m tests.training.validation.interval_coverage`.

Each case draws test rows, and four times as many training rows, from a population whose metrics are known.
A table that is not held out is measured as `evaluate` does it, with a card's large errors in place of training rows.
"""

import numpy as np

from linserve.families import Binomial, Gaussian
from linserve.training.validation.confidence import ScoredRows, large_errors, metric_intervals, with_large_error

POPULATION, TRIALS = 1_000_000, 1000


def measure(family, scores, y):
    return family.test_metrics([family.totals(scores, y, np.ones(len(y)), 0 * scores, 1)], True)


def populations(rng):
    signal = rng.normal(size=(POPULATION, 1))
    errors = {
        "Normal errors": rng.normal(size=POPULATION),
        "Student's t, 3 degrees of freedom": rng.standard_t(3, POPULATION),
        "Lognormal errors": rng.lognormal(size=POPULATION) - np.exp(0.5),
        "1 error in 200 is 15 times as large": rng.normal(size=POPULATION)
        * (1 + 14 * (rng.random(POPULATION) < 0.005)),
    }
    for name, error in errors.items():
        yield name, Gaussian(), 2 * signal, 2 * signal[:, 0] + error, ("rmse", "mae", "r2")
    for name, scores, threshold in ("Balanced classes", 1.5 * signal, None), ("5% positive", signal - 3.4, 0.1):
        names = "auc", "log_loss", "average_precision", "precision", "recall"
        yield name, Binomial(threshold), scores, Binomial().simulate(scores, rng), names


def main():
    rng = np.random.default_rng(0)
    print("case | test rows | held out | coverage, and median width")
    for case, family, scores, y, names in populations(rng):
        truth = measure(family, scores, y)
        for tested, total in (20, 100), (100, 500), (500, 2500), (100, 100), (500, 500):
            found = {name: [] for name in names}
            for rows in rng.integers(POPULATION, size=(TRIALS, total)):
                scored = ScoredRows(scores[rows], y[rows], np.ones(total), np.arange(total) < tested)
                if total == tested and not family.has_classes:
                    sample = rng.integers(POPULATION, size=2000)
                    scored = with_large_error(family, scored, large_errors(family, scores[sample], y[sample]))
                metrics = measure(family, scored.scores[:tested], scored.y[:tested])
                for name, (low, high) in metric_intervals(family, scored, metrics, True).items():
                    if name in found:
                        found[name].append((low <= truth[name] <= high, high - low))
            cells = (
                f"{n} {np.mean(np.array(f)[:, 0]):.0%} {np.median(np.array(f)[:, 1]):.2f}" for n, f in found.items()
            )
            print(case, tested, total > tested, *cells, sep=" | ")


if __name__ == "__main__":
    main()
