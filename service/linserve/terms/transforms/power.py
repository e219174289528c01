"""x, and its whole powers."""

from linserve.arrays import Vector
from linserve.expressions import Expression
from linserve.terms.transforms.transform import Factor


class Power(Factor, frozen=True, tag="value"):
    is_written = False

    @property
    def base_name(self) -> str:
        return self.input

    def base(self, x: Vector) -> Vector:
        return x

    def base_of_one(self, x: float) -> float:
        return x

    def base_formula(self, x: Expression) -> Expression:
        return x
