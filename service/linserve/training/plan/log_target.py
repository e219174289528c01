"""target=log(price): the column that it names, and a target whose rows are read as their logarithms."""

import re

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.errors import Invalid, quoted
from linserve.families.log_target import LOGGED, logged
from linserve.tables.table import Column
from linserve.terms.names import Names
from linserve.training.design.faults import RowFault
from linserve.training.design.target import Target

_LOGARITHM = re.compile(r"\s*log\s*\((.+)\)\s*", re.DOTALL | re.IGNORECASE)


class LoggedTarget(Target, frozen=True, dict=True):
    """`family` is the one that is fitted to the logarithm."""

    def codes(self, cells: Vector) -> tuple[Vector, Mask]:
        is_positive = cells > 0
        return np.log(np.where(is_positive, cells, 1.0)), is_positive

    def _fault(self, cell: float, row: int) -> RowFault:
        problem = f"{quoted(self.name)} is {cell:g}, but its logarithm needs a number above 0."
        way_out = " For a target that can be 0, use algorithm tweedie or poisson." if cell == 0 else ""
        return RowFault(row, problem + way_out, "out_of_domain", self.name)

    @property
    def in_own_units(self) -> Target:
        return Target(self.name, logged(self.family))


def target_column(target: str, names: Names) -> str:
    """The name of the column behind the option `target`. A column that is itself called log(price) comes first."""
    match = None if names.get(target) else _LOGARITHM.fullmatch(target)
    return match[1].strip() if match else target


def parse_target(target: str, names: Names) -> tuple[str, str]:
    """The column, and the option, as the table spells them. They differ when the logarithm is to be fitted."""
    name = target_column(target, names)
    column = names.require(name, "target" if name == target else f"in the target {quoted(target)}")
    return column, column if name == target else f"log({column})"


def check_has_logarithm(column: Column) -> None:
    if column.type != "number" or column.boolean:
        message = f"The target {quoted(column.name)} does not hold numbers, so it has no logarithm. Remove log()."
        raise Invalid(message, "target_not_numeric", column=column.name)


def with_logarithm(target: Target, algorithm: str) -> Target:
    if type(target.family) not in LOGGED:
        way_out = f"Set target to {quoted(target.name)}, or use another algorithm."
        message = f"Algorithm {algorithm} has a link of its own, so it cannot fit a target's logarithm. {way_out}"
        raise Invalid(message, "inapplicable_option", column=target.name)
    return LoggedTarget(target.name, target.family)
