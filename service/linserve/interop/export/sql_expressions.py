"""Expressions as SQL text. sqlglot writes every name, text and type in the dialect's own way."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlglot import Dialect, exp

from linserve.errors import Invalid, quoted
from linserve.expressions import Expression
from linserve.interop.export.dialects import DIALECTS, DialectName
from linserve.interop.export.formulas import Piecewise
from linserve.interop.export.inputs import LevelLookup, plain_number
from linserve.interop.export.sql_layout import Lines, bracketed, case_of, indented, joined, wrapped

# It keeps intermediate values apart from the table's own columns, which are not known here.
PREFIX = "_ls_"
# Longer sums and lists of arguments are grouped. SQLite and DuckDB nest 1,000 deep, and SQLite takes 127 arguments.
GROUP = 50
# How tightly each operator binds.
OR, AND, NOT, COMPARISON, SUM, PRODUCT, ATOM = range(7)
BINDINGS = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}
BINDINGS |= dict.fromkeys(("=", "<", "<=", ">", ">="), COMPARISON)
FUNCTIONS = {"abs": "ABS", "floor": "FLOOR", "log": "LN", "exp": "EXP", "power": "POWER"}


class Sql(NamedTuple):
    """A fragment of SQL. `step` is the last step whose values it uses, or 0 if it uses only the table's."""

    lines: Lines
    binding: int = ATOM
    step: int = 0


class SqlWriter:
    """Writes expressions in one dialect.

    It gathers the named values in `steps`, each of which uses only earlier ones.

    The table's columns are qualified by `source`, if it is given. Unless it `names_inputs`, only the values that follow
    from the scores get a column, and the rest are written out wherever they are used.
    """

    def __init__(self, dialect: DialectName, source: str | None, names_inputs: bool) -> None:
        self.steps: list[dict[str, Lines]] = []
        self._rules, self._generator = DIALECTS[dialect], Dialect.get_or_raise(dialect).generator()
        self._types = {name: self._generator.generate(exp.DataType.build(name)) for name in ("double", "text")}
        self._source, self._names_inputs = source, names_inputs
        self._written: dict[Expression, Sql] = {}
        self._named: dict[tuple[str, ...], Sql] = {}
        self._uses: Counter[str] = Counter()

    def identifier(self, name: str) -> str:
        return self._generator.generate(exp.to_identifier(_without_nul(name), quoted=True))

    def text(self, text: str) -> str:
        return self._generator.generate(exp.Literal.string(_without_nul(text)))

    def write(self, formula: Expression) -> Sql:
        if formula not in self._written:
            operands = [self.write(operand) for operand in formula.operands]
            sql = self._build(formula, operands)
            self._written[formula] = sql._replace(step=max([sql.step, *(operand.step for operand in operands)]))
        return self._written[formula]

    def _build(self, formula: Expression, operands: list[Sql]) -> Sql:
        data, rules = formula.data, self._rules
        match formula.operation:
            case "constant":
                return Sql([self._number(data)])
            case "label":
                return Sql([self.text(data) if isinstance(data, str) else self._generator.generate(exp.convert(data))])
            case "named" | "score":
                return self._name(data, operands[0], formula.operation == "score")
            case "number":
                return Sql(self._fill(rules.number, self._column(data)))
            case "number, not text":
                number = self.write(Expression("number", (), data))
                is_text = rules.is_text and self._fill(rules.is_text, self._column(data))
                return Sql(case_of("", [(is_text, "NULL")], number.lines)) if is_text else number
            case "date":
                seconds = self._fill(rules.seconds, self._column(data))
                return Sql(joined(seconds, " / ", self._number(86_400, is_float=True)), PRODUCT)
            case "is_blank":
                return self._is_blank(data[0], data[1], _inline(operands[0]))
            case "level":
                return self._level(data)
            case "is_level":
                return Sql(joined(operands[0].lines, " IS NOT NULL"), COMPARISON)
            case "flushed" if rules.refuses_underflow:
                is_tiny = joined("ABS(", operands[0].lines, f") < {self._number(data)}")
                return Sql(case_of("", [(is_tiny, "0")], operands[0].lines))
            case "flushed":
                return operands[0]
            case "piecewise":
                return Sql(self._piecewise(data, formula.operands))
            case "case":
                values = [operand.lines for operand in operands]
                otherwise = values.pop() if len(values) % 2 else None
                return Sql(case_of("", list(zip(values[::2], values[1::2], strict=True)), otherwise))
            case "sum":
                return _grouped(operands, _sum)
            case "all":
                return _grouped(operands, _conjunction)
            case "greatest":
                return _grouped(operands, lambda group: Sql(joined(rules.greatest, wrapped(list(map(_inline, group))))))
            case "negative":
                return Sql(joined("-", _bound(operands[0], ATOM)), PRODUCT)
            case "not":
                return Sql(joined("NOT ", _bound(operands[0], ATOM)), NOT)
            case operation if operation in FUNCTIONS:
                return Sql([f"{FUNCTIONS[operation]}({', '.join(map(_inline, operands))})"])
            case operation:
                (left, right), binding = operands, BINDINGS[operation]
                if operation == "/" and formula.operands[1].operation == "constant":
                    right = Sql([self._number(formula.operands[1].data, is_float=True)])
                return Sql(joined(_bound(left, binding), f" {operation.upper()} ", _bound(right, binding + 1)), binding)

    def _name(self, name: str, sql: Sql, is_needed: bool = False) -> Sql:
        if not (self._names_inputs or is_needed or sql.step):
            return sql
        if (key := tuple(sql.lines)) not in self._named:
            # Short enough for PostgreSQL's 63 bytes. Only a repeat has two underscores together.
            stem = PREFIX + "_".join(re.findall(r"[^\W_]+", name.lower().encode()[:50].decode(errors="ignore")))
            self._uses[stem] += 1
            alias = stem if self._uses[stem] == 1 else f"{stem}__{self._uses[stem]}"
            alias = alias if alias.isascii() else self.identifier(alias)
            self.steps += [{} for _ in range(len(self.steps), sql.step + 1)]
            self.steps[sql.step][alias] = sql.lines
            self._named[key] = Sql([alias], ATOM, sql.step + 1)
        return self._named[key]

    def _column(self, name: str) -> str:
        return f"{self._source}.{self.identifier(name)}" if self._source else self.identifier(name)

    def _fill(self, template: str, value: str) -> Lines:
        first, *rest = (line.format(value, **self._types) for line in template.splitlines())
        return [first, *indented(rest)]

    def _number(self, value: float, is_float: bool = False) -> str:
        """Its shortest exact spelling. A whole number that divides must not look like an integer."""
        if value % 1 == 0 and abs(value) < 1e6 and not is_float:
            return str(int(value))
        text = repr(float(value))
        return text if "e" in text else text + self._rules.exponent

    def _as_text(self, name: str) -> str:
        return f"COALESCE({self._fill(self._rules.text, self._column(name))[0]}, '')"

    def _is_blank(self, name: str, words: Sequence[str], value: str) -> Sql:
        listed = wrapped(list(map(self.text, words)))
        lines = joined([f"{value} IS NULL", f"  AND LOWER(TRIM({self._as_text(name)})) IN "], listed)
        return Sql(lines + indented(self._fill(f"OR {self._rules.is_nan}", value) if self._rules.is_nan else []), OR)

    def _level(self, levels: LevelLookup) -> Sql:
        """The level as the model spells it, '' for a gap that is imputed, and otherwise NULL."""
        column = levels.column
        keys, source = levels.keys, self._as_text(column.name)
        is_trimmed = all(level == level.strip() for level in column.levels)
        text = self._name(f"{column.name} text", Sql([f"TRIM({source})" if is_trimmed else source]))
        value = _inline(text)
        exact = {key: slot for slot, key in keys.items()}
        # A text in lower case stands for every case, but a short code such as Mg is not MG.
        lower = levels.slots(text.lower() for text in levels.texts if text not in exact or text.lower() != text.upper())
        caseless = {key: slot for key, slot in lower.items() if levels.slot(key.upper()) == slot}
        # A column of numbers prints 7 as 7.0 or 7.00.
        number = case_of("", [(f"{value} LIKE '%.%'", self._fill(self._rules.without_zeros, value))], [value])
        numbers = levels.slots(filter(None, map(plain_number, levels.texts)))
        rest = None
        for subject, slots in ((_inline(Sql(number)), numbers), (f"LOWER({value})", caseless)):
            if slots:
                rest = case_of(subject, [(self.text(key), self.text(keys[slot])) for key, slot in slots.items()], rest)
        lines = case_of("", [(joined(f"{value} IN ", wrapped(list(map(self.text, exact)))), value)], rest)
        return self._name(column.name, Sql(lines, ATOM, text.step))

    def _piecewise(self, piecewise: Piecewise, positions: Sequence[Expression]) -> Lines:
        """A CASE for each axis, one inside another. Entries of 0 are left to the ELSE."""
        values = [_inline(self.write(position)) for position in positions]
        keys = [
            {at: self.text(key) for at, key in position.data.keys.items()} if position.operation == "level" else None
            for position in positions
        ]

        def entry(table: NDArray[np.float64], axis: int, monomials: list[str]) -> Lines:
            if axis == len(values):
                terms = [self._number(c) + rest for c, rest in zip(table.tolist(), monomials, strict=True) if c]
                return [" ".join(_sum([Sql([term]) for term in terms or ["0"]]).lines)]
            value, knots, names = values[axis], piecewise.knots[axis], keys[axis]
            if not knots:
                used = np.flatnonzero(table.reshape(len(table), -1).any(axis=1)).tolist()
                names = names or {at: str(at) for at in used}
                branches = [(names[at], entry(table[at], axis + 1, monomials)) for at in used if at in names]
                return case_of(value, branches, ["0"]) if branches else ["0"]
            pieces = []
            for piece, start in zip(table, knots, strict=False):
                distance = f" * ({value} {'+' if start < 0 else '-'} {self._number(abs(start))})"
                pieces.append(entry(piece, axis + 1, [done + more for done in monomials for more in ("", distance)]))
            below = [f"{value} < {self._number(knot)}" for knot in knots[1:-1]]
            return case_of("", list(zip(below, pieces, strict=False)), pieces[-1]) if below else bracketed(pieces[0])

        return entry(piecewise.table, 0, [""])


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise Invalid(f"SQL cannot hold {quoted(text)}, which has a NUL character. Export to ONNX.", "not_exportable")
    return text


def _bound(sql: Sql, binding: int) -> Lines:
    return sql.lines if sql.binding >= binding else bracketed(sql.lines)


def _inline(sql: Sql) -> str:
    return " ".join(line.lstrip(" ") for line in sql.lines)


def _grouped(operands: list[Sql], combine: Callable[[list[Sql]], Sql]) -> Sql:
    while len(operands) > GROUP:
        groups = (operands[at : at + GROUP] for at in range(0, len(operands), GROUP))
        operands = [combine(group) if len(group) > 1 else group[0] for group in groups]
    return combine(operands) if len(operands) > 1 else operands[0]


def _sum(terms: list[Sql]) -> Sql:
    lines = list(_bound(terms[0], PRODUCT))
    for term in terms[1:]:
        first, *rest = _bound(term, PRODUCT)
        lines += [f"- {first[1:]}" if first.startswith("-") else f"+ {first}", *rest]
    return Sql(lines, SUM)


def _conjunction(conditions: list[Sql]) -> Sql:
    parts = [joined("AND " * bool(at), _bound(condition, NOT)) for at, condition in enumerate(conditions)]
    return Sql([line for part in parts for line in part], AND)
