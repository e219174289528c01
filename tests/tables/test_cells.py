import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linserve
from linserve.options import Reading
from linserve.tables import CellReader, Upload, inherited_reading, open_source, read_cells, safe_text
from linserve.terms.inputs import UNSEEN, Input
from tests.support.handmade import AGE, AREA, CITY, FLOOR, GARDEN, SOLD, as_objects, every_kind, random_cells
from tests.support.tables import limited, refusal


def cells(text, *inputs, **options):
    found, warnings = read_cells(Upload(text.encode(), "body"), inputs, **options)
    return found.tolist(), [warning.code for warning in warnings]


def test_columns_bind_by_name_and_levels_by_any_spelling():
    text = "FLOOR,other,city, Area,garden\n10.0,?,nice ,1.5,TRUE\n2,x,Paris,2,0\n"
    assert cells(text, AREA, CITY, FLOOR, GARDEN) == ([[1.5, 1, 2, 1], [2, 2, 1, 0]], [])


@pytest.mark.parametrize(
    ("row", "code", "column"),
    [
        (",Nice,2024-01-01", "missing_value", "area"),
        ("inf,Nice,2024-01-01", "not_finite", "area"),
        ("big,Nice,2024-01-01", "not_a_number", "area"),
        ("1,Rome,2024-01-01", "unknown_category", "city"),
        ("1,Nice,19000", "not_a_date", "sold"),
        ("1,Nice,01/02/2024", "ambiguous_date", "sold"),
        ("1,Nice", "wrong_length", None),
    ],
)
def test_a_fault_names_its_line_and_column(row, code, column):
    error = refusal(cells, f"area,city,sold\n1,Nice,2024-01-01\n{row}\n", AREA, CITY, SOLD)
    assert (error.code, error.line, error.column) == (code, 3, column)


def test_an_unknown_level_can_score_at_the_average():
    assert cells("city\nRome\nNice\n", CITY, unknown="average") == ([[UNSEEN], [1]], ["unknown_category"])


def test_an_empty_row_counts_only_where_the_model_can_score_it():
    assert len(cells("age,floor\n1,2\n,\n\n3,1\n", AGE, FLOOR)[0]) == 3
    assert len(cells("age\n1\n\n3\n", AGE)[0]) == 3
    assert cells("area\n1\n\n3\n\n", AREA) == ([[1], [3]], ["empty_rows_skipped"])
    assert len(cells("area,city\n1,Nice\n,\n", AREA, CITY)[0]) == 1


@pytest.mark.parametrize("block_bytes", range(16, 60, 4))
def test_a_skipped_row_is_noted_wherever_a_block_ends(block_bytes):
    with limited(BLOCK_BYTES=block_bytes):
        text = "area,city\n1,Nice\n2,Nice\n,\n3,Nice\n"
        (warning,) = read_cells(Upload(text.encode(), "body"), [AREA, CITY])[1]
        assert "body line 4" in warning.message
        assert cells("area,city\n1,Nice\n2,Nice\n,\n,\n", AREA, CITY)[1] == []


@pytest.mark.parametrize("data", [Upload(b"sold\n45313\n45314\n", "body"), pl.DataFrame({"sold": [45313.5]})])
def test_a_spreadsheets_serial_number_is_refused_as_a_date(data):
    error = refusal(read_cells, data, [SOLD])
    assert error.code == "not_a_date"
    assert "serial number" in error.message


@pytest.mark.parametrize("holder", [dict, pd.DataFrame])
@pytest.mark.parametrize("unused", [[], ["Rome"]])
def test_a_pandas_category_holds_only_the_levels_that_its_rows_use(holder, unused):
    data = holder({"city": pd.Categorical(["Paris", "Nice"], [*unused, "Nice", "Paris"])})
    found, warnings = read_cells(data, [CITY], unknown="average")
    assert (found.tolist(), warnings) == ([[2], [1]], [])


def test_training_settles_only_what_a_file_leaves_open():
    trained = inherited_reading(
        {"decimal": ",", "date_format": "%d/%m/%Y", "separator": ";", "missing_values": ["-200"]}
    )
    assumed = ["read_as_in_training"] * 2
    assert cells("area;sold\n1,234;01/02/1970\n", AREA, SOLD, reading=trained) == ([[1.234, 31]], assumed)
    assert cells("area,sold\n1.234,01/13/1970\n", AREA, SOLD, reading=trained) == ([[1.234, 12]], [])
    assert np.isnan(cells("age\n-200\n", AGE, reading=trained)[0])
    assert cells("sold\n19700105\n", SOLD, reading=inherited_reading({"date_format": "%Y%m%d"})) == ([[4]], [])
    overridden = inherited_reading({"date_format": "%d/%m/%Y"}, Reading(date_format="%m/%d/%Y"))
    assert cells("sold\n01/02/1970\n", SOLD, reading=overridden) == ([[1]], [])


def test_a_unit_may_be_left_off_but_not_changed():
    price = Input("price", "number", unit="$")
    assert cells('price\n"$1,200"\n', price) == cells("price\n1200\n", price) == ([[1200]], [])
    assert refusal(cells, "price\n€5\n", price).code == refusal(cells, "area\n5%\n", AREA).code == "not_a_number"
    assert cells("area\n5kg\n", AREA) == ([[5]], ["unit_removed"])


def test_a_table_is_recoded_into_a_models_levels():
    with open_source({"City": ["Rome", "paris", None], "area": [1, 2, 3]}) as source:
        table = source.read(source.names)
        found = CellReader(table, [AREA, CITY]).cells(table.blocks[0])
    np.testing.assert_array_equal(found, [[1, UNSEEN], [2, 2], [3, np.nan]])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 30))
def test_training_files_and_json_give_the_same_cells(seed, rows):
    model = every_kind()
    inputs = model.card.inputs
    expected = random_cells(inputs, rows, seed)
    objects = as_objects(inputs, expected)
    upload = Upload(pl.DataFrame(objects).write_csv().encode(), "t")
    with open_source(upload) as source:
        table = source.read(source.names, types={column.name: column.type for column in inputs})
        np.testing.assert_array_equal(CellReader(table, inputs).cells(table.blocks[0]), expected)
    np.testing.assert_array_equal(read_cells(upload, inputs)[0], expected)
    np.testing.assert_array_equal(model.reader.rows(objects)[0], expected)


def test_eighty_mixed_columns_with_gaps_train_with_defaults_and_keep_every_row(tmp_path):
    rng, rows = np.random.default_rng(0), 1200
    columns = {"Id": np.arange(rows).tolist()}
    for j in range(80):
        levels = rng.choice(["low", "mid", "high", f"rare{j}"], rows, p=[0.5, 0.3, 0.198, 0.002])
        values = (levels if j % 2 else rng.normal(size=rows).round(3)).tolist()
        columns[f"c{j}"] = [None if j < 20 and rng.random() < 0.1 else value for value in values]
    columns["y"] = 3 * np.array(columns["c40"]) + rng.normal(size=rows) / 10
    pl.DataFrame(columns).write_csv(path := tmp_path / "wide.csv")
    card = linserve.train(path, target="y").card
    assert (card.rows.used, len(card.inputs)) == (rows, 80)
    assert card.metrics.test["r2"] > 0.99


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1", "-1\n=2", "-inf"])
def test_text_that_could_be_a_formula_is_guarded(text):
    assert safe_text(text) == "'" + text


@pytest.mark.parametrize("text", ["-1.5", "+3", "-2,5", "-1e-3", "a=b", "", "-"])
def test_other_text_is_left_alone(text):
    assert safe_text(text) == text
