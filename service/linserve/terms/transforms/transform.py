"""What every transform of an input provides. A term is a product of transforms."""

from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from linserve.arrays import Indices, Vector
from linserve.expressions import Cell, Expression
from linserve.terms.inputs import Input, InputType

MISSING_LEVEL = "(missing)"


class Transform(Struct, frozen=True, gc=False, tag_field="function"):
    """A function of one input. A subclass's tag is its stored name, and its fields are stored with it."""

    input: str

    # Whether `features` can name it, as tag(input), and the types of input that it then takes.
    is_written: ClassVar[bool] = True
    takes: ClassVar[tuple[InputType, ...]] = ("number", "date")
    # Whether `fitted` must see some of the input's values before the transform can be used.
    needs_sample: ClassVar[bool] = False

    def __str__(self) -> str:
        return f"{self.function}({self.input})"

    @property
    def function(self) -> str:
        return str(self.__struct_config__.tag)

    def fitted(self, sample: Vector, rows: int) -> Self:
        """The transform for a table of so many rows, given a sorted sample of the input that has no gaps."""
        return self


class Factor(Transform, frozen=True):
    """A transform that gives one number: f(x) to a whole power."""

    power: int = 1

    # The values that `accepts` lets through, in words that follow "needs".
    domain: ClassVar[str] = "a number"

    def __str__(self) -> str:
        return self.base_name + (f"^{self.power}" if self.power != 1 else "")

    @property
    def base_name(self) -> str:
        return super().__str__()

    def accepts(self, x: float) -> bool:
        return True

    def base(self, x: Vector) -> Vector:
        """f(x), which is not finite outside the domain."""
        raise NotImplementedError

    def base_of_one(self, x: float) -> float:
        """f(x) in plain floats, for one-row requests. It may raise outside the domain."""
        raise NotImplementedError

    def base_formula(self, x: Expression) -> Expression:
        """f(x) for an export, which is undefined outside the domain."""
        raise NotImplementedError

    def formula(self, cell: Cell, fill: float | None) -> Expression:
        """f(x) of a cell for an export, with `fill` standing in for a gap."""
        return self.base_formula(
            cell.value if fill is None else cell.unless_missing(cell.value, fill).named(f"{self.input} filled")
        )

    def of(self, x: Vector, fill: float | None) -> Vector:
        """The factor's values, with `fill` standing in for a missing x."""
        with np.errstate(all="ignore"):
            x = self.base(x if fill is None else np.where(np.isnan(x), fill, x))
            return x if self.power == 1 else x**self.power


class Basis(Transform, frozen=True):
    """A transform that gives several columns, which sum to 1 in every row.

    Without `knots` they are indicators, and a value's position is the index of its column. With knots they are hat
    functions: a position between two knots is shared between their columns, so weights make a piecewise-linear curve.
    """

    knots: tuple[float, ...] = ()

    def size(self, column: Input) -> int:
        return len(self.knots)

    def labels(self, column: Input) -> list[str]:
        raise NotImplementedError

    def position(self, x: Vector, column: Input) -> Vector:
        """Where each cell lies, a missing one included. -1 is the index of a level that the model does not know."""
        raise NotImplementedError

    def position_of_one(self, x: float) -> float:
        """`position` for one cell that is not missing, in plain floats. It is not called unless it is overridden."""
        return x

    def position_formula(self, cell: Cell) -> Expression:
        """`position` for an export."""
        raise NotImplementedError

    def locate(self, x: Vector, column: Input) -> tuple[Indices, Vector | None]:
        """Each cell's column and, with knots, the share that goes to the next one. Beyond the knots it is flat."""
        position = self.position(x, column)
        if not self.knots:
            return position.astype(np.intp), None
        knots = np.array(self.knots)
        position = np.minimum(np.maximum(position, knots[0]), knots[-1])
        # Counting the knots passed is several times faster than a binary search, whose branches cannot be predicted.
        passed = (position >= knots[1:-1, None]).view(np.uint8)
        index = np.add.reduce(passed, dtype=np.min_scalar_type(len(knots))).astype(np.intp)
        return index, (position - knots.take(index)) / (knots[1:] - knots[:-1]).take(index)
