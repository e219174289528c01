"""The statement around a model's arithmetic: its table, its dialects, and where it can be used."""

import sqlite3
from typing import get_args

import pytest
import sqlglot
from pytest import approx
from sqlglot import exp

import linserve
from linserve.interop.export.dialects import DIALECTS, DialectName
from linserve.terms.inputs import Input
from tests.support.handmade import AGE, AREA, CITY, FLOOR, SOLD, make_model

ROWS = {"area": [3.0, 1.0, 3.0, None], "city": ["Nice", "Lyon", "Nice", "Nice"]}


@pytest.mark.parametrize("dialect", get_args(DialectName))
@pytest.mark.parametrize("classes", [None, ["it's", "b\\", "c"]])
def test_every_dialect_gives_one_select_in_which_users_text_stays_text(dialect, classes):
    levels = ("a'; DROP TABLE t; --", "ends\\", "two\n  lines")
    odd = Input('odd "`name`" */', "category", levels)
    model = make_model([AGE, SOLD, FLOOR, odd], classes=classes).with_card(target="y\nDROP TABLE t")
    sql = linserve.to_sql(model, dialect, "sales.houses")
    (statement,) = sqlglot.parse(sql, dialect)
    assert isinstance(statement, exp.Select)
    assert {literal.this for literal in statement.find_all(exp.Literal)} >= {*levels, *(classes or ())}
    assert odd.name in {column.name for column in statement.find_all(exp.Column)}
    assert ("tests do not run" in sql) != DIALECTS[dialect].is_tested


@pytest.mark.parametrize(
    ("given", "created"),
    [
        ("Houses", "Houses"),
        ("order", '"order"'),
        ("source", "source"),
        ("model", "model"),
        ("My Houses", '"My Houses"'),
        ('"My.Houses"', '"My.Houses"'),
        ("t; DROP TABLE t", '"t; DROP TABLE t"'),
        ("f(1)", '"f(1)"'),
        ("t -- x", '"t -- x"'),
        ("{schema}.houses", "houses"),
    ],
)
def test_the_table_is_named_as_in_sql_and_other_text_is_one_name(database, given, created):
    model, schema = make_model([AREA, CITY]), "public" if database.name == "postgres" else "main"
    database.load(ROWS, table=created)
    rows = database.connection.execute(linserve.to_sql(model, database.name, given.format(schema=schema))).fetchall()
    assert rows[1][2] == approx(model.predict([[1.0, "Lyon"]])[0])


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
def test_it_can_be_a_view_and_keeps_every_row_and_column(database, classes):
    columns = ROWS | {"score": [1, 2, 3, 4], "value": ["w", "x", "y", "z"]}
    database.load(columns, table="kept")
    sql = linserve.to_sql(make_model([AREA, CITY], classes=classes), database.name, "kept")
    database.connection.execute(f"CREATE TEMP VIEW scored AS {sql}")
    rows = database.connection.execute("SELECT * FROM scored ORDER BY score").fetchall()
    database.connection.execute("DROP VIEW scored")
    assert [row[:4] for row in rows] == list(zip(*columns.values(), strict=True))
    assert rows[0][4:] == rows[2][4:] != rows[1][4:]
    assert rows[3][4:] == (None,) * (1 + len(classes or ()))


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_does_not_take_a_missing_column_for_a_text(database):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.run(make_model([AREA, CITY]), {"area": [1.0]})


def test_a_slope_and_a_level_can_be_read_from_the_text():
    model = make_model([AREA, CITY])
    (area, _, nice, _), sql = model.parameters.weights[:, 0].tolist(), linserve.to_sql(model, "postgres")
    assert f"{abs(area)} * _ls_area\n" in sql
    assert f"WHEN 'Nice' THEN {nice}" in sql


@pytest.mark.parametrize(
    ("inputs", "options", "said"),
    [
        ([AREA], {"dialect": "postgresql"}, "Did you mean 'postgres'"),
        ([AREA], {"table": "a\0"}, "table cannot be"),
        ([Input("c", "category", ("a", "b\0"))], {}, "NUL"),
    ],
)
def test_what_cannot_be_written_is_refused(inputs, options, said):
    with pytest.raises(linserve.LinserveError, match=said):
        linserve.to_sql(make_model(inputs), **options)
