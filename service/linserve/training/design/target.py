"""The column that a model predicts, and how its cells become the `y` of a family."""

from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.caching import cached_property
from linserve.errors import listed, quoted
from linserve.families import Family, Gaussian
from linserve.model.card import Card, Label
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import BOOLEAN_LEVELS
from linserve.terms.notes import Note
from linserve.training.design.faults import RowFault

COUNTED_AS = {"date": "days since 1970-01-01", "boolean": "1 for true and 0 for false"}


class Target(Struct, frozen=True, dict=True):
    """The column to predict and its sorted classes, if any. `kind` is set for a regression on other than numbers.

    `exposure` is the column to which the target's mean is proportional.
    """

    name: str
    family: Family = Gaussian()
    classes: tuple[Label, ...] | None = None
    kind: Literal["date", "boolean"] | None = None
    exposure: str | None = None

    @staticmethod
    def of(card: Card) -> "Target":
        classes = tuple(card.classes or ()) or None
        return Target(card.target, card.family, classes, card.target_type, card.options.get("exposure"))

    @property
    def notes(self) -> list[Note]:
        if self.kind is None:
            return []
        message = f"The target {quoted(self.name)} counts as {COUNTED_AS[self.kind]}, and so do its predictions."
        return [Note(f"{self.kind}_target", message, self.name)]

    @property
    def count(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @cached_property
    def input(self) -> Input:
        """How the column is read: as a category unless its values are numbers."""
        match self.classes:
            case (bool(), *_):
                return Input(self.name, "category", tuple(str(label).lower() for label in self.classes))
            case (str(), *_):
                return Input(self.name, "category", tuple(map(str, self.classes)))
        if self.kind == "boolean":
            return Input(self.name, "category", BOOLEAN_LEVELS)
        return Input(self.name, "date" if self.kind == "date" else "number")

    def encode(self, cells: Vector, row: NDArray[np.int64]) -> Vector:
        y, is_known = self.codes(cells)
        if is_known is not None and np.count_nonzero(is_known) < len(is_known):
            raise self._fault(float(cells[is_known.argmin()]), int(row[is_known.argmin()]))
        return y

    def _fault(self, cell: float, row: int) -> RowFault:
        if self._is_coded:
            classes = listed(self.classes or BOOLEAN_LEVELS, 20)
            problem = f"{quoted(self.name)} is none of the model's classes, which are {classes}."
            return RowFault(row, problem, "unknown_class", self.name)
        problem = f"{quoted(self.name)} is {cell:g}, but the {self.family.name} family needs {self.family.domain}."
        return RowFault(row, problem, "out_of_domain", self.name)

    @property
    def _is_coded(self) -> bool:
        return self.classes is not None or self.kind == "boolean"

    def codes(self, cells: Vector) -> tuple[Vector, NDArray[np.bool_] | None]:
        """The cells as `y`, and which of them the family can fit; None when any number will do."""
        if not self._is_coded:
            return cells, self.family.accepts(cells)
        is_number = self.input.type == "number"
        if is_number and self.classes == (0, 1):
            is_known = (cells == 0.0) | (cells == 1.0)
            return np.where(is_known, cells, UNSEEN), is_known
        if is_number:
            values = np.array(self.classes, float)
            nearest = np.searchsorted(values, cells).clip(max=len(values) - 1)
            cells = np.where(values[nearest] == cells, nearest, UNSEEN)
        return cells, cells != UNSEEN
