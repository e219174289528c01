"""A bounded, uniform sample of the rows that one version has lately scored."""

import math
import random

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix

MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 1024, 64, 1 << 17
# What a sample aims for when it knows how many rows to expect. A window adds up thousands of samples.
STEADY_ROWS = 64


class Sampler:
    """Keeps a bounded sample of a stream of rows.

    Every row is kept with the same chance, whatever the size and order of the requests.

    Whenever the sample fills up, half of it is dropped and the chance halves. Between kept rows it only counts.
    The first row offered is an exception: it is kept, so that a quiet spell is not missed altogether.
    `rows` counts the rows offered, and `next` is the number of the next one to keep.
    """

    def __init__(self, inputs: int, expected_rows: int = 0, most_rows: int = MOST_ROWS) -> None:
        self.rows = 0
        self._weight = max(1, expected_rows // STEADY_ROWS)
        self.next = 0
        self._room = min(most_rows, max(FEWEST_ROWS, MOST_CELLS // max(inputs, 1)))
        self.kept = 0
        # Plain bytes: an array for each request would be ten times the size, and might keep a request's buffer alive.
        self._cells, self._scores = bytearray(), bytearray()

    def offer(self, cells: Matrix, scores: Matrix) -> None:
        start = self.rows
        self.rows += len(cells)
        if self.next >= self.rows:
            return
        while self.kept + (self.rows - self.next) / self._weight > self._room:
            self._halve(start)
        if self.next >= self.rows:
            return
        if len(cells) == 1:
            self.next += self._gap()
        else:
            chosen = self._chosen() - start
            cells, scores = cells[chosen], scores[chosen]
        self._keep(cells, scores)

    def sample(self) -> tuple[Matrix, Matrix]:
        """The kept rows' cells and scores, of which there must be some. No more may be offered afterwards."""
        return np.frombuffer(self._cells).reshape(self.kept, -1), np.frombuffer(self._scores).reshape(self.kept, -1)

    def _keep(self, cells: Matrix, scores: Matrix) -> None:
        self._cells += np.asarray(cells, float).tobytes()
        self._scores += np.asarray(scores, float).tobytes()
        self.kept += len(cells)

    def _gap(self) -> int:
        """How many rows on the next kept one is."""
        return 1 if self._weight == 1 else 1 + int(math.log(1 - random.random()) / math.log(1 - 1 / self._weight))

    def _chosen(self) -> NDArray[np.intp]:
        chosen = []
        while self.next < self.rows:
            chosen.append(self.next)
            self.next += self._gap()
        return np.array(chosen)

    def _halve(self, start: int) -> None:
        if self.kept:
            cells, scores = self.sample()
            kept = np.frombuffer(random.randbytes(len(cells)), np.uint8) < 128
            self._cells, self._scores, self.kept = bytearray(), bytearray(), 0
            self._keep(cells[kept], scores[kept])
        self._weight *= 2
        self.next = start - 1 + self._gap()
