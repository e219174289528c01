"""A fault in one row, and the refusal that names the row's place in the user's file."""

from msgspec import Struct

from linserve.tables.table import Table
from linserve.tables.typed import fault_at


class RowFault(Exception):
    """A fault found in a block, which knows the row's number but not where it stands in the user's file."""

    def __init__(self, row: int, problem: str, code: str, column: str) -> None:
        super().__init__(row, problem, code, column)


class located(Struct, frozen=True):
    """A context in which a `RowFault` becomes a refusal that names the row's place in `table`."""

    table: Table

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        if isinstance(fault, RowFault):
            row, problem, code, column = fault.args
            raise fault_at(self.table.locate(row), problem, code, column) from None
