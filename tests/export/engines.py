"""Each engine runs a model's export on columns of Python values, and gives its outputs with None for a refusal."""

import sqlite3
from datetime import date, datetime

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
from pytest import approx

import linserve
from linserve.model.reading.values import days
from linserve.terms.levels import spelled


def name_in_sql(name):
    return '"' + name.replace('"', '""') + '"'


def type_of(values):
    sample = next((value for value in values if value is not None), "")
    if isinstance(sample, datetime):
        return "TIMESTAMPTZ" if sample.tzinfo else "TIMESTAMP"
    return {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT", date: "DATE"}[type(sample)]


class Database:
    """`types` gives a column another type than its values suggest."""

    def __init__(self, dialect, connection):
        self.name, self.connection = dialect, connection

    def load(self, columns, types=None, table="input"):
        types = {name: type_of(values) for name, values in columns.items()} | (types or {})
        declared = ", ".join(f"{name_in_sql(name)} {types[name]}" for name in columns)
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({declared})")
        rows = list(zip(*columns.values(), strict=True))
        if self.name == "postgres":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.name == "sqlite":
            rows = [[str(value) if isinstance(value, date) else value for value in row] for row in rows]
            self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
        else:
            texts = pd.DataFrame(
                [[None if value is None else str(value) for value in row] for row in rows], dtype=object
            )
            self.connection.from_df(texts).insert_into(table)

    def run(self, model, columns, types=None):
        self.load(columns, types)
        result = self.connection.execute(linserve.to_sql(model, self.name))
        names, rows = [column[0] for column in result.description], result.fetchall()
        assert names[: len(columns)] == list(columns)
        return dict(list(zip(names, zip(*rows, strict=True), strict=True))[len(columns) :])


class Onnx:
    name = "onnx"

    def run(self, model, columns, types=None):
        graph = linserve.to_onnx(model)
        onnx.checker.check_model(graph, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
        results = session.run(None, {c.name: tensor(columns[c.name], c.type) for c in model.card.inputs})
        return {
            output.name.removesuffix("_"): [None if value == "" or value != value else value for value in values]
            for output, values in zip(session.get_outputs(), results, strict=True)
        }


def tensor(values, kind):
    if kind == "category":
        return np.array(["" if value is None else str(value) for value in values], object)
    return np.array([days(value) if kind == "date" and value is not None else value for value in values], float)


def open_engine(name):
    if name == "sqlite":
        return sqlite3.connect(":memory:")
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return connection.execute("SET TimeZone = 'Asia/Kolkata'")


def columns_of(frame):
    """Python's own values, with None for a gap."""
    plain = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return {name: [v.to_pydatetime() if isinstance(v, pd.Timestamp) else v for v in plain[name]] for name in plain}


def expected(model, columns):
    """What the model gives for each row, asked alone."""
    names = ["prediction", *(f"probability_{spelled(label)}" for label in model.card.classes or ())]
    answers = []
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        try:
            answers.append([*model.predict(row).tolist(), *(model.predict_proba(row)[0] if names[1:] else ())])
        except linserve.LinserveError:
            answers.append([None] * len(names))
    return dict(zip(names, map(list, zip(*answers, strict=True)), strict=True))


def assert_agrees(engine, model, columns, types=None, refused=0):
    """The model must refuse just so many rows, so that two sets of NULL cannot agree by accident."""
    wanted, found = expected(model, columns), engine.run(model, columns, types)
    assert wanted["prediction"].count(None) == refused
    assert list(found) == list(wanted)
    if model.card.classes:
        labels = wanted.pop("prediction")
        labels = [label if label is None or engine.name != "onnx" else spelled(label) for label in labels]
        assert list(found["prediction"]) == labels
    for name, values in wanted.items():
        assert [value is None for value in found[name]] == [value is None for value in values], name
        assert np.array(found[name], float) == approx(np.array(values, float), rel=1e-9, abs=1e-12, nan_ok=True), name
