"""A table in parts that differ from each other, and the comparison of two models of it."""

import msgspec
import numpy as np
import polars as pl
from pytest import approx

CITIES = [["Oslo", "Rome"], ["rome", "Lima"], ["Kyiv", "Oslo", "Bern"], ["Lima"]]


def part(index, rows=1500):
    rng = np.random.default_rng(index)
    a, b = rng.normal(index, 2, (2, rows))
    city = rng.choice(CITIES[index % len(CITIES)], rows)
    y = 1 + 2 * a - b + (city == "Oslo") + rng.normal(size=rows)
    frame = pl.DataFrame(
        {
            "id": index * rows + np.arange(rows),
            "a": a,
            "b": np.where(rng.random(rows) < 0.4 * (index == 1), np.nan, b),
            "city": city,
            "grade": rng.integers(index, index + 2, rows),
            "y": np.where(rng.random(rows) < 0.02, np.nan, y),
            "sold": np.where(y + 3 * rng.logistic(size=rows) > 2, "yes", "no"),
        }
    ).fill_nan(None)
    return frame.select(reversed(frame.columns)) if index == 2 else frame


def write_parts(folder, count=4, rows=1500):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        part(index, rows).write_parquet(folder / f"{index}.parquet")
        part(index, rows).write_csv(folder / f"{index}.csv")
    (folder / "1-empty.csv").write_text(part(0, 0).write_csv())


def assert_same(model, expected):
    close = {k: approx(v, rel=1e-7, abs=1e-9) if type(v) is float else v for k, v in _leaves(_card(expected)).items()}
    assert _leaves(_card(model)) == close
    np.testing.assert_array_equal(model.sample.row, expected.sample.row)
    np.testing.assert_array_equal(model.sample.held_out, expected.sample.held_out)


def _card(model):
    card = msgspec.to_builtins(model.card)
    del card["created"], card["provenance"]["seconds"]
    return card


def _leaves(value, path=""):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, child in children for name, leaf in _leaves(child, f"{path}/{key}").items()}
