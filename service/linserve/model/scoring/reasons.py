"""A row's reasons: the inputs that move its score most, with their values."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix
from linserve.options.declaration import about
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import UNSEEN_LEVEL, spelled

SECONDS_A_DAY = 86_400


class Reason(msgspec.Struct, frozen=True, gc=False):
    """An input, and how far it moves one row's score."""

    input: str
    value: Annotated[float | str | None, about("The row's number, level or date, or null where it is missing.")]
    contribution: Annotated[
        float, about("With more than two classes, that to the predicted class's score less the mean over the classes.")
    ]


class Reasons:
    """`columns` (indexes into `inputs`), `cells` and `contributions` are (rows, reasons), the largest first."""

    def __init__(
        self, inputs: tuple[Input, ...], columns: NDArray[np.intp], cells: Matrix, contributions: Matrix
    ) -> None:
        self.inputs, self.columns, self.cells, self.contributions = inputs, columns, cells, contributions

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: slice) -> "Reasons":
        return Reasons(self.inputs, self.columns[rows], self.cells[rows], self.contributions[rows])

    @property
    def names(self) -> NDArray[Any]:
        return np.array([column.name for column in self.inputs], object)[self.columns]

    def listed(self) -> list[list[Reason]]:
        inputs = self.inputs
        return [
            [Reason(inputs[at].name, _value(inputs[at], cell), size) for at, cell, size in zip(*row, strict=True)]
            for row in zip(self.columns.tolist(), self.cells.tolist(), self.contributions.tolist(), strict=True)
        ]

    def table(self) -> dict[str, NDArray[Any]]:
        """Three columns for each rank. Values are text, since a rank holds different inputs in different rows."""
        table: dict[str, NDArray[Any]] = {}
        for rank, names in enumerate(self.names.T):
            cells = zip(self.columns[:, rank].tolist(), self.cells[:, rank].tolist(), strict=True)
            values = (_value(self.inputs[at], cell) for at, cell in cells)
            name = f"reason_{rank + 1}"
            table[name] = names
            table[f"{name}_value"] = np.array([None if value is None else spelled(value) for value in values], object)
            table[f"{name}_contribution"] = self.contributions[:, rank]
        return table


def rank_reasons(
    inputs: tuple[Input, ...], cells: Matrix, scores: Matrix, contributions: NDArray[np.float64], count: int
) -> Reasons:
    """Each row's `count` contributions that are largest in either direction. Ties keep the inputs' order."""
    own = contributions[:, :, 0]
    if scores.shape[1] > 1:
        # Only differences between scores matter, and a reference class's own contributions are all 0.
        own = contributions[np.arange(len(cells)), :, scores.argmax(axis=1)] - contributions.mean(axis=2)
    columns = np.argsort(-np.abs(own), axis=1, kind="stable")[:, :count].copy()
    return Reasons(inputs, columns, np.take_along_axis(cells, columns, 1), np.take_along_axis(own, columns, 1))


def _value(column: Input, cell: float) -> float | str | None:
    if math.isnan(cell):
        return None
    if column.type == "category":
        return UNSEEN_LEVEL if cell == UNSEEN else column.levels[int(cell)]
    if column.type == "date" and abs(seconds := round(cell * SECONDS_A_DAY)) < 2**62:
        return str(np.datetime64(seconds, "s")).removesuffix("T00:00:00")
    return cell
