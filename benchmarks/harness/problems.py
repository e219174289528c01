"""Seeded data with a known truth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

PIECE = 250_000
# The inputs that act together in a curved problem.
PAIRS = [(first, first + step) for step in (2, 3) for first in range(10 - step)]


class Problem(NamedTuple):
    """`inputs` numbers, of which the first `relevant` matter, and a category for each count of `levels`.

    A `curved` problem, of 10 inputs or more, adds a wave in each input and a saddle in each of PAIRS.
    `family` is poisson or gamma for a target with a log link.
    """

    inputs: int
    levels: tuple[int, ...] = ()
    two_classes: bool = False
    relevant: int | None = None
    curved: bool = False
    family: str | None = None

    @property
    def weights(self) -> np.ndarray:
        relevant = self.relevant or self.inputs
        return np.pad(np.random.default_rng(0).normal(size=relevant), (0, self.inputs - relevant)) / relevant**0.5

    def arrays(self, rows: int, seed: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers (variance 1, neighbours correlated by 0.48), the categories' codes and the target."""
        random = np.random.default_rng(seed)
        sources = random.standard_normal((rows, self.inputs + 1))
        X = 0.8 * sources[:, 1:] + 0.6 * sources[:, :-1]
        codes = random.integers(0, self.levels, (rows, len(self.levels)))
        scores = 0.5 + X @ self.weights + 0.3 * np.sin(codes).sum(axis=1)
        if self.curved:
            bent = np.tanh(X)
            scores += 0.7 * np.sin(2 * X).sum(axis=1) + 0.7 * sum(bent[:, a] * bent[:, b] for a, b in PAIRS)
        if self.two_classes:
            return X, codes, (scores + random.logistic(size=rows) > 0).astype(int)
        if self.family:
            mean = np.exp(scores / 2)
            return X, codes, random.poisson(mean) if self.family == "poisson" else random.gamma(2, mean / 2)
        return X, codes, scores + random.standard_normal(rows)

    def table(self, rows: int, seed: int = 1) -> pl.DataFrame:
        """Columns x1.. with four decimals, c1.. and y."""
        X, codes, y = self.arrays(rows, seed)
        numbers = {f"x{index}": column for index, column in enumerate(X.round(4).T, 1)}
        words = {f"c{index}": "level" + pl.Series(column).cast(str) for index, column in enumerate(codes.T, 1)}
        return pl.DataFrame(numbers | words | {"y": y.round(4)})

    def write_csv(self, path: Path, rows: int) -> Path:
        with path.open("wb") as file:
            for start in range(0, rows, PIECE):
                self.table(min(PIECE, rows - start), seed=start + 1).write_csv(file, include_header=not start)
        return path
