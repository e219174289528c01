"""Arithmetic written down instead of computed, so that a model can be exported as SQL or ONNX.

Transforms, links and families state their formulas with these. A value may be *undefined*: NULL in SQL and NaN in
ONNX. Arithmetic on such a value is undefined too, and a comparison with it does not hold. No formula may rely on an
infinity, because some databases stop the whole query instead of making one.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Operand: TypeAlias = "Expression | float"

# Between these, exp neither underflows nor overflows.
LOWEST_EXPONENT = -700.0
HIGHEST_EXPONENT = math.floor(math.log(sys.float_info.max) * 1e9) / 1e9


@dataclass(frozen=True, eq=False, slots=True)
class Expression:
    """An operation on `operands`, with any constant `data`. Each back end has a case for each `operation`."""

    operation: str
    operands: tuple["Expression", ...] = ()
    data: Any = None

    def __add__(self, other: Operand) -> "Expression":
        return apply("+", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return apply("-", self, other)

    def __mul__(self, other: Operand) -> "Expression":
        return apply("*", self, other)

    def __rmul__(self, other: float) -> "Expression":
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Expression":
        return apply("/", other, self)

    def __floordiv__(self, other: float) -> "Expression":
        return floor(self / other)

    def __mod__(self, other: float) -> "Expression":
        """As in Python, the result has the sign of `other`."""
        return self - floor(self) if other == 1 else self - other * (self // other)

    def __pow__(self, power: int) -> "Expression":
        return self if power == 1 else apply("power", self, power)

    def __neg__(self) -> "Expression":
        return apply("negative", self)

    def __abs__(self) -> "Expression":
        return apply("abs", self)

    def __lt__(self, other: Operand) -> "Expression":
        return apply("<", self, other)

    def __le__(self, other: Operand) -> "Expression":
        return apply("<=", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return apply(">", self, other)

    def __ge__(self, other: Operand) -> "Expression":
        return apply(">=", self, other)

    def __and__(self, other: "Expression") -> "Expression":
        return apply("and", self, other)

    def __or__(self, other: "Expression") -> "Expression":
        return apply("or", self, other)

    def __invert__(self) -> "Expression":
        return apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no value yet. Use case() to choose by one.")

    def named(self, name: str) -> "Expression":
        """The same value, which SQL computes once under a name like this one."""
        return self if self.operation == "named" else Expression("named", (self,), name)


class Cell(NamedTuple):
    """One input's value in a row. `is_missing` is None where a gap is refused."""

    value: Expression
    is_missing: Expression | None = None

    def unless_missing(self, result: Expression, fill: float) -> Expression:
        return result if self.is_missing is None else case((self.is_missing, fill), otherwise=result)


def apply(operation: str, *operands: Operand) -> Expression:
    return Expression(operation, tuple(map(expression, operands)))


def expression(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else Expression("constant", (), float(value))


def case(*branches: tuple[Expression, Operand], otherwise: "Operand | None" = None) -> Expression:
    """The value beside the first condition that holds. Without `otherwise`, it is undefined when none does."""
    last = () if otherwise is None else (otherwise,)
    return apply("case", *(part for branch in branches for part in branch), *last)


def floor(x: Expression) -> Expression:
    return apply("floor", x)


def log(x: Expression) -> Expression:
    """Undefined unless x is above 0."""
    return case((x > 0, apply("log", x)))


def exp(x: Expression) -> Expression:
    """Undefined where the result is too large for a float."""
    return case((x < LOWEST_EXPONENT, 0), (x <= HIGHEST_EXPONENT, apply("exp", x)))


def sigmoid(x: Expression) -> Expression:
    """1 / (1 + exp(-x))."""
    return case((x < LOWEST_EXPONENT, 0), (x > -LOWEST_EXPONENT, 1), otherwise=1 / (apply("exp", -x) + 1))


def total(terms: Sequence[Operand]) -> Expression:
    return apply("sum", *terms)


def greatest(values: Sequence[Expression]) -> Expression:
    """The largest of values that are either all defined or all undefined."""
    return apply("greatest", *values)
