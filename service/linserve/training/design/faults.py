"""A fault in one row, and the refusal that names the row's place in the user's file."""

from msgspec import Struct

from linserve.errors import Invalid
from linserve.tables.table import Table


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
            place = self.table.locate(row)
            raise Invalid(f"{place.text}: {problem}", code, place.row, place.line, column) from None
