"""Files, frames and JSON become blocks of typed columns. polars is imported only once it is needed."""

from linserve.tables.binding import bound_to
from linserve.tables.cells import CellReader, read_cells
from linserve.tables.data import Arrays, Records, Upload
from linserve.tables.infer.categories import sort_levels
from linserve.tables.open import open_source
from linserve.tables.read_options import inherited_reading
from linserve.tables.safety import safe_text
from linserve.tables.table import Block, Column, Place, Source, Table

__all__ = [
    "Arrays",
    "Block",
    "CellReader",
    "Column",
    "Place",
    "Records",
    "Source",
    "Table",
    "Upload",
    "bound_to",
    "inherited_reading",
    "open_source",
    "read_cells",
    "safe_text",
    "sort_levels",
]
