"""Tables and users' text for a fixed-width font."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """A user's text without the control characters that would drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> list[str]:
    """The first `text_columns` are aligned left and the rest right. No cell is ever cut short."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - cell_len(cell))
        return cell + gap if index < text_columns else gap + cell

    return ["  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines]
