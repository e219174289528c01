"""A model as SQL or ONNX. `formulas` states its arithmetic once, and `sql` and `onnx_graph` write that down.

This module imports neither sqlglot, onnx nor numpy, so a serving worker and the command's help can use its options.
"""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from linserve.errors import Invalid
from linserve.extras import require_extra
from linserve.interop.export.dialects import DialectName
from linserve.options import parse_fields
from linserve.options.declaration import about

if TYPE_CHECKING:
    from onnx import ModelProto

    from linserve.model import Model

DEFAULT_DIALECT: DialectName = "duckdb"
DEFAULT_TABLE = "input"


class ExportOptions(msgspec.Struct, frozen=True):
    format: Annotated[Literal["sql", "onnx"], about("What to write.")] = "sql"
    dialect: Annotated[DialectName | None, about("The database that will run the SQL.", default=DEFAULT_DIALECT)] = None
    table: Annotated[
        str | None,
        about("The table or view that the SQL reads, as SQL would name it: sales.houses.", default=DEFAULT_TABLE),
    ] = None

    def check(self, written: str) -> None:
        """Refuse the options that the `written` format has no use for."""
        if written != "sql" and (given := [name for name in ("dialect", "table") if getattr(self, name) is not None]):
            raise Invalid(f"{given[0]} applies only to SQL, and this export is {written}.", "inapplicable_option")


def to_sql(model: "Model", dialect: DialectName = DEFAULT_DIALECT, table: str = DEFAULT_TABLE) -> str:
    """One SELECT of the table's columns, `prediction` and, for a classifier, each `probability_CLASS`.

    A row that the model would refuse gets NULL. Use it as in `duckdb.sql(linserve.to_sql(model, table="houses"))`.
    """
    options = parse_fields(ExportOptions, {"dialect": dialect, "table": table})
    return export(model, options).decode()


def to_onnx(model: "Model") -> "ModelProto":
    """A graph with a tensor of shape [N] for each input, and the outputs `prediction` and each `probability_CLASS`.

    A number is a double, a date is a double that counts days since 1970, and a category is a string. A row that the
    model would refuse gets NaN, or an empty label.
    """
    require_extra("onnx", "Exporting to ONNX")
    from linserve.interop.export.onnx_graph import onnx_model

    return onnx_model(model)


def export(model: "Model", options: ExportOptions) -> bytes:
    """The content of the exported file."""
    options.check(options.format)
    if options.format == "onnx":
        return bytes(to_onnx(model).SerializeToString())
    from linserve.interop.export.sql import statement

    table = DEFAULT_TABLE if options.table is None else options.table
    return statement(model, options.dialect or DEFAULT_DIALECT, table).encode()
