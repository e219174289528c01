"""How much is read at a time, and how much is read at all."""

from functools import cache

from linserve.errors import TooLarge

MIB = 2**20

BLOCK_BYTES = 8 * MIB
# Typed columns past this go to a temporary file. Scoring also holds blocks of text, and gives them a quarter of it.
MEMORY_BYTES = 256 * MIB
# The header is looked for in this many rows.
HEAD_ROWS = 100

MAX_COLUMNS = 20_000
MAX_LEVELS = 20_000
MAX_LINE_BYTES = 16 * MIB
# A JSON document and a worksheet are parsed whole.
MAX_DOCUMENT_BYTES = 512 * MIB
MAX_SHEET_CELLS = 50_000_000
# Anything may unpack to the floor. Past it, real tables stay well under these ratios.
UNPACKED_FLOOR = 128 * MIB
GZIP_RATIO = 50
PARQUET_RATIO = 2000


def block_rows(columns: int) -> int:
    """The rows of a block that has this many columns."""
    return max(1, BLOCK_BYTES // (8 * max(columns, 4)))


def block_rows_in_memory(columns: int) -> int:
    """Wide rows are not condensed block by block, so small blocks of them would only be joined again."""
    return max(block_rows(columns), columns // 4)


def stretch_bytes(columns: int) -> int:
    """The text to parse at a time. Each column of a stretch has a fixed cost, so a wide table gets longer ones."""
    return max(1, BLOCK_BYTES // 2) * min(1 + columns // 500, 8)


@cache
def reuse_block_memory() -> None:
    """glibc hands freed blocks back to the system, and pays to fault them in again, until it has freed a larger one."""
    bytes(30 * MIB)


def too_large(label: str, limit: int, way_out: str) -> TooLarge:
    return TooLarge(f"{label} unpacks to more than the limit of {limit // MIB:,} MiB. {way_out}", "table_too_large")


def check_columns(label: str, count: int) -> None:
    if count > MAX_COLUMNS:
        message = f"{label} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Remove those you do not need."
        raise TooLarge(message, "too_many_columns")
