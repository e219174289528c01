"""A model as one SELECT. Its intermediate values are computed in steps, which stay out of the result."""

from collections.abc import Mapping, Sequence

from sqlglot import Dialect, exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from linserve.errors import Invalid, quoted
from linserve.interop.export.dialects import DIALECTS, DialectName
from linserve.interop.export.formulas import outputs_of, title_of
from linserve.interop.export.sql_expressions import GROUP, PREFIX, SqlWriter
from linserve.interop.export.sql_layout import Lines, bracketed, indented, joined, separated, wrapped
from linserve.model import Model

SOURCE = "source"


def statement(model: Model, dialect: DialectName, table: str) -> str:
    """It has no closing semicolon, so that it can be a view or a subquery."""
    rules, formulas, table = DIALECTS[dialect], outputs_of(model), _table(table, dialect)
    for names_inputs in (True, False):
        # SQLite would take a missing column's name for a text, were it not qualified.
        writer = SqlWriter(dialect, None if rules.steps == "exclude" else SOURCE, names_inputs)
        outputs = {writer.identifier(name): writer.write(formula).lines for name, formula in formulas.items()}
        if sum(map(len, writer.steps)) <= rules.most_columns:
            break
    frame = {"exclude": _excluding, "lateral": _lateral, "scalar": _scalar}[rules.steps]
    comments = [title_of(model), "A row that the model would refuse gets NULL."]
    if not rules.is_tested:
        comments.append(f"linserve's tests do not run {dialect}. Compare a few rows with `linserve predict`.")
    return "\n".join([*(f"-- {comment}" for comment in comments), *frame(writer.steps, outputs, table, dialect), ""])


def _table(name: str, dialect: DialectName) -> str:
    """A name in SQL's syntax, such as sales."My Houses". Any other text, and any keyword, is one name to be quoted."""
    if not name.strip() or "\0" in name:
        raise Invalid(f"table cannot be {quoted(name)}. It takes a name such as sales.houses.", "invalid_option")
    try:
        parts = parse_one(name, dialect=dialect, into=exp.Table).parts
        is_name = all(isinstance(part, exp.Identifier) for part in parts)
        is_name = is_name and ".".join(part.sql(dialect, comments=False) for part in parts) == name
    except (SqlglotError, RecursionError):
        is_name = False
    if not is_name:
        return exp.to_identifier(name, quoted=True).sql(dialect)
    # Each database folds an unquoted name in its own way. It is then quoted, since it may be a reserved word.
    folded = (part if dialect in ("duckdb", "sqlite") else normalize_identifiers(part, dialect) for part in parts)
    return ".".join(part.sql(dialect, identify=True) for part in folded)


def _columns(values: Mapping[str, Lines]) -> list[Lines]:
    return [joined(lines, f" AS {name}") for name, lines in values.items()]


def _chain(steps: Sequence[Mapping[str, Lines]], result: list[Lines], table: str | None, fence: str | None) -> Lines:
    """A common table expression for each step, then the result."""
    tables = []
    for number, step in enumerate(steps, 1):
        select = ["SELECT", *indented(separated([["*"]] * bool(table) + _columns(step)))]
        select += [f"FROM {table}"] * bool(table) + [fence or ""] * bool(fence)
        table = f"{PREFIX}step_{number}"
        tables.append(joined(f"{table} AS ", bracketed(select)))
    return [*joined("WITH ", separated(tables)), "SELECT", *indented(separated(result)), f"FROM {table}"]


def _excluding(
    steps: Sequence[Mapping[str, Lines]], outputs: Mapping[str, Lines], table: str, dialect: DialectName
) -> Lines:
    keyword = Dialect.get_or_raise(dialect).generator().STAR_EXCEPT
    star = joined(f"* {keyword} ", wrapped([name for step in steps for name in step]))
    return _chain(steps, [star, *_columns(outputs)], table, None)


def _lateral(
    steps: Sequence[Mapping[str, Lines]], outputs: Mapping[str, Lines], table: str, dialect: DialectName
) -> Lines:
    model = bracketed(_chain(steps, _columns(outputs), None, DIALECTS[dialect].fence))
    return [
        f"SELECT {SOURCE}.*, model.*",
        f"FROM {table} AS {SOURCE}",
        *joined("CROSS JOIN LATERAL ", model, " AS model"),
    ]


def _scalar(
    steps: Sequence[Mapping[str, Lines]], outputs: Mapping[str, Lines], table: str, dialect: DialectName
) -> Lines:
    """SQLite has no lateral join, and a subquery gives one value. So several travel as JSON, in 15 digits or more."""
    fence, values = DIALECTS[dialect].fence, list(outputs.values())
    if len(outputs) == 1:
        columns, join = {name: bracketed(_chain(steps, values, None, fence)) for name in outputs}, []
    else:
        groups = [_json_array(values[at : at + GROUP]) for at in range(0, len(values), GROUP)]
        model = bracketed(_chain(steps, [_json_array([_json_array(groups)])], None, fence))
        paths = (f"'$[{at // GROUP}][{at % GROUP}]'" for at in range(len(values)))
        columns = {name: [f"JSON_EXTRACT(model.value, {path})"] for name, path in zip(outputs, paths, strict=True)}
        join = joined("CROSS JOIN JSON_EACH(", model, ") AS model")
    return ["SELECT", *indented(separated([[f"{SOURCE}.*"], *_columns(columns)])), f"FROM {table} AS {SOURCE}", *join]


def _json_array(values: Sequence[Lines]) -> Lines:
    return joined("JSON_ARRAY", bracketed(separated(values)))
