"""Informative missingness: whether the rows with gaps differ in the target, so that dropping them would bias a fit."""

from functools import partial, reduce
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.tables.table import Block, Table
from linserve.training.design.reader import LabelledRowReader
from linserve.training.mapping import Mapper

# The most often that gaps which fall at random are taken for informative ones.
SIGNIFICANCE = 0.01
FEWEST_ROWS = 5


@np.errstate(all="ignore")
def gaps_are_informative(table: Table, reader: LabelledRowReader, classes: Vector | None, mapper: Mapper) -> bool:
    """Two-sample z tests of the target's mean, or of each class's share, with Bonferroni's correction.

    The complete rows are compared with those that lack each of the reader's inputs, and with all incomplete rows. Each
    test takes the larger of its two variances, so that one outlier or one row of a rare class cannot decide it.
    """
    target = table.columns[reader.target.name]
    count = partial(_moments, reader, classes, target.low, target.high)
    rows, sums, squares = reduce(np.add, mapper.map(count, table.blocks, "counting gaps"))
    means = sums / rows
    variances = squares / rows - np.square(means)
    errors = np.sqrt(np.maximum(variances[0], variances[1:]) * (1 / rows[0] + 1 / rows[1:]))
    statistics = (np.abs(means[1:] - means[0]) / errors)[(rows[1:] >= FEWEST_ROWS) & (errors > 1e-9)]
    # Groups with the same rows, and the two classes of a binary target, repeat one test.
    tests = len(np.unique(statistics.round(6)))
    return bool(tests and statistics.max() > -NormalDist().inv_cdf(SIGNIFICANCE / (2 * tests)))


@np.errstate(all="ignore")
def _moments(
    reader: LabelledRowReader, classes: Vector | None, low: float, high: float, block: Block
) -> NDArray[np.float64]:
    """Counts, sums and sums of squares as (3, groups, responses). The complete rows are the first group."""
    rows = reader(block)
    y = rows.y[:, None]
    Y = (y - low) / (high - low) if classes is None else (y == classes).astype(np.float64)
    gaps = np.isnan(rows.cells)
    incomplete = gaps.any(axis=1)
    groups = np.column_stack([~incomplete, incomplete, gaps]).T.astype(np.float64)
    return np.array([groups @ Y**power for power in range(3)])
