"""Laying SQL out in lines. sqlglot's own layout would put a sum of a thousand terms on one line.

Users' text may hold line breaks, so text is kept as a list of lines, and indented without ever being split.
"""

from collections.abc import Sequence

Lines = list[str]
WIDTH = 100


def joined(*parts: str | Lines) -> Lines:
    """Each part goes on where the one before it ends."""
    lines = [""]
    for part in parts:
        first, *rest = [part] if isinstance(part, str) else part
        lines[-1] += first
        lines += rest
    return lines


def indented(lines: Lines) -> Lines:
    return [f"  {line}" for line in lines]


def separated(items: Sequence[Lines]) -> Lines:
    """One under another, with commas."""
    return [line for at, item in enumerate(items, 1) for line in joined(item, "," * (at < len(items)))]


def bracketed(lines: Lines) -> Lines:
    return [f"({lines[0]})"] if len(lines) == 1 else ["(", *indented(lines), ")"]


def wrapped(items: Sequence[str]) -> Lines:
    """A list in brackets, with as many items on a line as fit."""
    rows: Lines = []
    for item in items:
        if rows and len(rows[-1]) + len(item) < WIDTH:
            rows[-1] += f", {item}"
        else:
            rows.append(item)
    return bracketed(separated([[row] for row in rows]))


def case_of(subject: str, branches: Sequence[tuple[str | Lines, str | Lines]], otherwise: Lines | None = None) -> Lines:
    clauses = [_clause(joined(when), joined(then)) for when, then in branches]
    lines = [line for clause in clauses for line in clause] + (joined("ELSE ", otherwise) if otherwise else [])
    start = f"CASE {subject}".strip()
    if len(lines) == len(clauses) + bool(otherwise) and sum(map(len, lines)) < WIDTH:
        return [" ".join([start, *lines, "END"])]
    return [start, *indented(lines), "END"]


def _clause(when: Lines, then: Lines) -> Lines:
    if len(when) == 1 and (len(then) == 1 or then[0].startswith("CASE")):
        return joined("WHEN ", when, " THEN ", then)
    is_list = when[-1] == ")"
    return [
        f"WHEN {when[0]}",
        *(when[1:] if is_list else indented(when[1:])),
        *joined("THEN ", then[:1]),
        *indented(then[1:]),
    ]
