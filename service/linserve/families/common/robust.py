"""What quantile and Huber regression have in common: the score is the prediction, and there is no likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.regression import ErrorTotals, Regression
from linserve.families.links import IDENTITY


class Robust(Regression, frozen=True):
    link = IDENTITY
    has_dispersion = True

    def training_metrics(self, blocks: Sequence[ErrorTotals], parameters: int | None) -> dict[str, Any]:
        return self.test_metrics(blocks, centred=True)

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return scores[:, 0] + random.standard_t(5, len(scores)) / 2
