"""The cluster-robust covariance (Liang and Zeger 1986), as vcovCL in R's sandwich gives it with type HC1.

Scores are summed within each group, whose rows may lie anywhere. So each block's sums are partitioned by a hash of the
group and spooled, and one partition at a time is added up.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from linserve.arrays import Vector
from linserve.errors import quoted
from linserve.model.hashing import uniform_hash
from linserve.solvers.design import Batch, Design
from linserve.solvers.summary import Summary
from linserve.tables import limits
from linserve.tables.spool import Kept, Spool, fetch
from linserve.terms.notes import Note
from linserve.training.covariance.estimator import Meat
from linserve.training.covariance.scores import (
    PIECE_CELLS,
    ScoreFunction,
    merged,
    over_rows,
    rows_and_freedom,
    scores_from,
)
from linserve.training.problem import Fit, Problem

# A partition has about this many cells if every row is a group of its own.
PARTITION_CELLS = 1 << 22
MOST_PARTITIONS = 1024
# Cameron and Miller (2015) put "few" at anything from under 20 to under 50.
FEW_CLUSTERS = 30


class GroupSums(NamedTuple):
    """Score vectors, summed by group. `sums` is a CSR matrix with a row for each of `ids`."""

    ids: Vector
    sums: Any


def clustered(problem: Problem, fit: Fit) -> Meat:
    scorer, (rows, freedom) = ScoreFunction.of(problem, fit), rows_and_freedom(problem, fit)
    # A row of scores is no wider than its terms, however many levels they have.
    cells = rows * min(scorer.width, (1 + 4 * len(problem.plan.terms)) * scorer.family.outputs)
    partitions: list[list[Kept]] = [[] for _ in range(min(1 + cells // PARTITION_CELLS, MOST_PARTITIONS))]
    clusters, summary = 0, None
    with ExitStack() as stack:
        spool = Spool(stack, limits.MEMORY_BYTES)
        for found in over_rows(problem, fit, partial(_partitioned, scorer, len(partitions))):
            for number, packed in found.items():
                partitions[number].append(spool.keep(packed))
        for partition in filter(None, partitions):
            ids, sums = _added([_unpacked(fetch(kept), scorer.width) for kept in partition])
            own = merged(_summaries(scorer, sums))
            clusters, summary = clusters + len(ids), own if summary is None else merged([summary, own])
    assert summary is not None
    correction = clusters / max(clusters - 1, 1) * (rows - 1) / freedom
    notes = _few_clusters(clusters, problem.plan.options.group_by)
    return Meat(scorer.meat_root([summary], correction), clusters, notes=notes)


def _partitioned(scorer: ScoreFunction, partitions: int, batch: Batch) -> dict[int, Vector]:
    ids, sums = _added([_sums(scorer, piece) for piece in scorer.pieces(batch)])
    number = (uniform_hash(ids, 0) * partitions).astype(np.intp)
    members = {each: np.flatnonzero(number == each) for each in np.unique(number).tolist()}
    return {each: _packed(ids[own], sums[own]) for each, own in members.items()}


def _sums(scorer: ScoreFunction, batch: Batch) -> GroupSums:
    assert batch.group is not None
    scores, (ids, adding) = scores_from(batch.X, scorer.gradient(batch)), _adder(batch.group)
    sums = scipy.sparse.csr_array(adding @ scores.dense)
    if scores.order is None:
        return GroupSums(ids, sums)
    return GroupSums(ids, scipy.sparse.hstack([sums, adding @ scores.sparse], format="csr")[:, scores.order])


def _added(parts: list[GroupSums]) -> GroupSums:
    if len(parts) == 1:
        return parts[0]
    ids, adding = _adder(np.concatenate([part.ids for part in parts]))
    return GroupSums(ids, adding @ scipy.sparse.vstack([part.sums for part in parts], format="csr"))


def _adder(groups: Vector) -> tuple[Vector, Any]:
    """The distinct groups, and the matrix that adds up the rows of each."""
    ids, index = np.unique(groups, return_inverse=True)
    return ids, scipy.sparse.csr_array((np.ones(len(groups)), (index, np.arange(len(groups)))))


def _packed(ids: Vector, sums: Any) -> Vector:
    """As one vector, which is what a spool keeps."""
    return np.concatenate([[len(ids)], ids, sums.indptr, sums.indices, sums.data])


def _unpacked(packed: Vector, width: int) -> GroupSums:
    rows = int(packed[0])
    ids, starts, entries = np.split(packed[1:], [rows, 2 * rows + 1])
    columns, values = np.split(entries, 2)
    parts = values, columns.astype(np.int32), starts.astype(np.int32)
    return GroupSums(ids, scipy.sparse.csr_array(parts, shape=(rows, width)))


def _summaries(scorer: ScoreFunction, sums: Any) -> Iterator[Summary]:
    rows, width = sums.shape
    # Summing the pairs of a row's entries beats a dense product only while they are few.
    is_sparse = 16 * np.diff(sums.indptr).max() < width
    step = max(PIECE_CELLS // width, width)
    for start in range(0, rows, step):
        some = sums[start : start + step]
        sparse = Design(np.zeros((some.shape[0], 0)), some, np.arange(width))
        yield scorer.summary(sparse if is_sparse else Design(some.toarray()))


def _few_clusters(clusters: int, name: str | None) -> list[Note]:
    if clusters == 1:
        message = f"There are no standard errors, because all the rows are in one group of {quoted(name)}."
        return [Note("no_std_errors", f"{message} Remove group_by, or set std_errors to hc3.", name)]
    if clusters < FEW_CLUSTERS:
        message = f"{quoted(name)} has only {clusters} groups. With under {FEW_CLUSTERS}, clustered standard errors"
        return [Note("few_clusters", f"{message} and p-values tend to be too small.", name)]
    return []
