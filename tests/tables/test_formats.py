import io
import json
import random
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import arro3.core as arrow
import arro3.io
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt

from linserve.errors import LinserveError
from linserve.tables import Arrays, Records, Upload, open_source
from linserve.tables.formats.detect import sheet_names
from tests.support.tables import limited, read, refusal

COLUMNS = {
    "area": [0.1234567890123456, None, 1e-12, 4.0],
    "rooms": [1, 2, 3, 2],
    "zip": ["02134", "10001", "02134", None],
    "sold": [date(2024, 1, 2), date(2024, 3, 1), None, date(2023, 5, 6)],
    "garden": [True, False, None, True],
}
FRAME = pl.DataFrame(COLUMNS)
ROWS = FRAME.to_dicts()


def workbook(*sheets, at=(1, 1), merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet(f"s{len(book.sheetnames) + 1}")
        for i, row in enumerate(rows):
            for j, value in enumerate(row):
                sheet.cell(at[0] + i, at[1] + j, value)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


FORMS = {
    "json rows": lambda: FRAME.write_json(),
    "json columns": lambda: json.dumps(COLUMNS, default=str, indent=1),
    "json under a key": lambda: json.dumps({"count": 4, "data": ROWS}, default=str),
    "json split": lambda: json.dumps({"columns": FRAME.columns, "data": FRAME.rows()}, default=str),
    "json by index": lambda: json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()}, default=str),
    "json lines": lambda: FRAME.write_ndjson(),
    "parquet": lambda: parquet(FRAME),
    "xlsx": lambda: workbook([["Title"], [], FRAME.columns, *FRAME.rows()], at=(3, 2)),
    "records": lambda: Records(json.loads(FRAME.write_json())),
    "rows": lambda: [{k: v for k, v in row.items() if v is not None} for row in ROWS],
    "columns": lambda: COLUMNS,
    "polars": lambda: FRAME.reverse().reverse()[::, ::-1],
    "polars categories": lambda: FRAME.cast({"zip": pl.Categorical, "sold": pl.Datetime("ns")}).lazy(),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas types": lambda: pd.DataFrame(COLUMNS).astype(
        {"area": "Float64", "rooms": "Int8", "zip": "category", "sold": "M8[s]", "garden": "boolean"}
    ),
}


@pytest.mark.parametrize("block_bytes", [1, 2**20])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_table(form, block_bytes):
    expected = read(FRAME.write_csv())
    with limited(BLOCK_BYTES=block_bytes, MEMORY_BYTES=block_bytes):
        result = read(FORMS[form]())
    assert result.values == expected.values
    assert result.table.fingerprint == expected.table.fingerprint
    assert expected.values["area"] == COLUMNS["area"]
    assert [column.type for column in expected.columns.values()] == ["number", "number", "category", "date", "category"]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("width", [2, 80])
def test_plain_numbers_in_a_frame_are_read_as_their_file_is(library, width):
    rng = np.random.default_rng(0)
    columns = {f"c{index}": rng.normal(size=30) for index in range(width)} | {
        "id": np.arange(30),
        "small": rng.integers(0, 4, 30).astype(np.uint8),
        "code": 2**60 * (1 + np.arange(30) % 2),
        "gaps": np.where(np.arange(30) % 3, rng.integers(-1, 2, 30) * 0.0 + np.arange(30) % 2, np.nan),
        "constant": np.full(30, 1.5),
        "last": rng.normal(size=30),
    }
    expected = read(pl.DataFrame(columns).write_csv())
    with limited(BLOCK_BYTES=500):
        result = read(library.DataFrame(columns))
    assert (result.values, result.columns) == (expected.values, expected.columns)
    assert (list(result.columns), list(result.left_out)) == (list(columns), ["id", "constant"])
    assert result.table.fingerprint == expected.table.fingerprint
    error = refusal(read, library.DataFrame(columns | {"c1": np.where(np.arange(30) == 7, np.inf, 1.5)}))
    assert (error.code, error.row, error.column) == ("not_finite", 7, "c1")


@pytest.mark.parametrize("colon", [":", " :", "\t:"])
@pytest.mark.parametrize("frame", ['[{"t": "1:2"}, {%s}]', '{"t": "1:2"}\n{%s}\n'], ids=["document", "lines"])
def test_a_repeated_key_is_refused_however_it_is_spaced(frame, colon):
    assert refusal(read, frame % f'"a": 1, "a"{colon} 2').code == "duplicate_column"
    assert read(frame % f'"a": 1, "b"{colon} 2').values["b"] == [None, 2]


def test_the_fingerprint_changes_with_any_value():
    texts = ["a,b\n1,x\n2,y\n1,x\n", "a,b\n1,x\n3,y\n1,x\n", "a,b\n1,x\n2,z\n1,x\n", "c,b\n1,x\n2,y\n1,x\n"]
    assert len({read(text).table.fingerprint for text in texts}) == 4


def test_several_files_may_order_and_spell_their_columns_differently(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,x\n2,y\n")
    (tmp_path / "2.csv").write_text("B;A;extra\nx;3,5;0\n")
    (tmp_path / "3 [copy].csv").write_text('{"a": 4, "b": "y"}\n')
    result = read([str(tmp_path / "*.csv"), tmp_path / "3 [copy].csv"])
    assert result.values == {"a": [1, 2, 3.5, 4], "b": ["x", "y", "x", "y"]}
    assert result.table.locate(2).text.endswith("2.csv line 2")
    assert result.notes == ["column_left_out"]
    (tmp_path / "4.csv").write_text("a,c\n1,2\n")
    assert "4.csv has no column 'b'" in refusal(read, tmp_path / "*.csv").message
    assert refusal(read, tmp_path / "*.xlsx").code == "file_not_found"
    assert refusal(read, tmp_path).code == "unreadable_file"


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (Records("/etc/hostname"), "invalid_data"),
        (Records(["/etc/hostname"]), "invalid_data"),
        (Records([]), "empty_table"),
        (Records({"a": []}), "empty_table"),
        (Records({"a": [1], "b": [1, 2]}), "wrong_length"),
        (Records({"a": 1}), "invalid_data"),
        (Records([{"a": 1}, {"a": [2]}]), "nested_value"),
        (Records([{"a": 1}, {"a": 2}, {"a": True}]), "not_a_number"),
        (Records([{"a": 1}, {"a": 10**400}]), "not_finite"),
        (Records([{str(key): 1} for key in range(1100)]), "invalid_data"),
        ('[{"a": 1, "a": 2}]', "duplicate_column"),
        ('[{"a": 1},]', "malformed_json"),
        ('// exported\n[{"a": 1}]', "malformed_json"),
        pytest.param("[" * 200_000, "json_too_deep", id="deep"),
        (Arrays([[1, 2], [3]], [1, 2]), "wrong_length"),
        (Arrays([[1], [3]], [1]), "invalid_data"),
        (Arrays([[[1]], [[3]]], [1, 2]), "invalid_data"),
        (Arrays("X", "y"), "invalid_data"),
        (Arrays(None, {"a": 1}), "invalid_data"),
        (Arrays([], []), "empty_table"),
        (Arrays(np.array([[1], [np.inf]]), np.ones(2)), "not_finite"),
    ],
)
def test_data_of_the_wrong_shape_is_refused(data, code):
    assert refusal(read, data, [] if isinstance(data, Arrays) else ["a"]).code == code


def test_json_lines_are_located_past_blank_lines():
    assert refusal(read, '{"a": 1}\n\n{"a": 2}\n{"a": "x"}\n').line == 4
    assert refusal(read, '{"a": 1}\n\n{"a": 2}\n{"a"\n').line == 4


def test_nested_columns_are_left_out_and_long_codes_keep_their_digits():
    result = read([{"tags": [1], "code": 2**60 + i % 2} for i in range(4)], as_typed=["code"])
    assert "lists" in result.left_out["tags"]
    assert result.columns["code"].levels == (str(2**60), str(2**60 + 1))


def test_other_types_of_a_frame():
    frame = pl.DataFrame({"d": [Decimal("0.1"), Decimal("2.5")], "t": [time(1), time(2)], "n": [None, None]})
    assert read(frame).values == {"d": [0.1, 2.5], "t": [3600, 7200], "n": [None, None]}
    zoned = pd.DataFrame({"t": pd.to_datetime(["1970-01-02 08:00+02:00", None]), "c": pd.Categorical([10, 2])})
    assert read(zoned).values == {"t": [1.25, None], "c": ["10", "2"]}


def test_a_mixed_column_of_a_sheet_keeps_its_digits_and_its_rows():
    rows = [["a", "b"], [0.1234567890123456, "2,5"], ["?", 1], [], [1e-12, "1.234,5"], ["#N/A", "3,5"]]
    result = read(workbook([row[:1] for row in rows]))
    assert result.values["a"] == [0.1234567890123456, None, 1e-12]
    assert result.lines == [2, 3, 5]
    assert read(workbook(rows)).values["b"] == [2.5, 1, 1234.5, 3.5]
    # A true 1.234 beside text with decimal commas must not become 1234.
    assert refusal(read, workbook([*rows, [1, 1.234]])).line == 7


def test_sheets_are_chosen_by_content_name_or_number():
    content = workbook([["Read me"]], [["a", "b"], [1, 2], [3, 4]], [["c", "t"], [5, datetime(1970, 1, 2, 12)]])
    assert (list(read(content).values), read(content).notes) == (["a", "b"], ["sheet_chosen"])
    assert read(content, sheet="S3").values == read(content, sheet="3").values == {"c": [5], "t": [1.5]}
    assert refusal(read, content, sheet="4").code == "invalid_option"
    assert refusal(read, workbook([["a", "b"]])).code == refusal(read, workbook([])).code == "empty_table"


def test_a_sheet_with_a_far_off_cell_is_refused_before_it_is_loaded():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(content := io.BytesIO())
    assert refusal(read, content.getvalue()).code == "table_too_large"


@pytest.mark.parametrize("form", ["json rows", "json lines", "parquet", "xlsx"])
def test_a_damaged_file_is_read_or_refused(form):
    rng, sound = random.Random(0), FORMS[form]()
    refused = 0
    for _ in range(30):
        content = bytearray(sound.encode() if isinstance(sound, str) else sound)
        content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            read(Upload(bytes(content), "t"))
        except LinserveError:
            refused += 1
    assert refused


def test_numeric_arrays_are_read_in_place():
    X, y = np.random.default_rng(0).normal(size=(60_000, 5)), np.arange(60_000)
    X[7, 1], X[:, 2], X[:, 3] = np.nan, 3, np.round(X[:, 3])
    with open_source(Arrays(X, y)) as source:
        table = source.read(source.names)
    assert np.shares_memory(table.blocks[0].cells(source.names[:5]), X)
    np.testing.assert_array_equal(table.blocks[0].cells(["y", "x5"]), np.column_stack([y, X[:, 4]]))
    found = [(c.low, c.high, c.missing, c.whole, c.left_out is None) for c in table.columns.values()]
    assert found == [(np.nanmin(x), np.nanmax(x), j == 1, j in (2, 3, 5), j != 2) for j, x in enumerate([*X.T, y])]
    with limited(BLOCK_BYTES=2**16), open_source(Arrays(np.asfortranarray(X), y)) as source:
        assert source.read(source.names).fingerprint == table.fingerprint


def test_arrays_may_hold_text_gaps_and_frames():
    expected = {"x1": [1, None, 3], "x2": ["a", "b", "a"], "y": ["true", "false", "true"]}
    assert read(Arrays([[1, "a"], [None, "b"], [3, "a"]], [True, False, True])).values == expected
    assert read(Arrays([1, -200], [2, 3]), missing_values=("-200",)).values == {"x1": [1, None], "y": [2, 3]}
    assert read(Arrays(np.eye(2), np.array([True, False]))).values["y"] == ["true", "false"]
    for library in (pd, pl):
        data = Arrays(library.DataFrame({"area": [1, 2]}), library.Series(["u", "v"]))
        assert read(data).values == {"area": [1, 2], "y": ["u", "v"]}


def test_numeric_arrays_need_no_dataframe_library():
    code = (
        "import sys; from linserve.tables import *\n"
        "with open_source(Arrays([[1], [2]], [1, 2])) as source: source.read(source.names)\n"
        "sys.exit('polars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


GROUPED = [["farm", "field", "crop"], ["Hill", "a", 1.5], [None, "b", 2.5], ["Vale", None, 4], [None, "c", 8]]


@pytest.mark.parametrize("at", [(1, 1), (3, 2)])
def test_a_merged_cell_holds_for_its_whole_range(at):
    def moved(cells):
        return openpyxl.worksheet.cell_range.CellRange(cells)

    ranges = list(map(moved, ["A2:A3", "A4:B4", "A7:C8"]))
    for each in ranges:
        each.shift(at[1] - 1, at[0] - 1)
    result = read(workbook([*GROUPED, [], ["Source: a survey"]], at=at, merged=map(str, ranges)))
    assert result.values == {
        "farm": ["Hill", "Hill", "Vale", None],
        "field": [*"ab", "Vale", "c"],
        "crop": [1.5, 2.5, 4, 8],
    }


def test_merged_header_cells_name_their_columns():
    rows = [
        ["Town", "Men", None, "Women", None],
        [None, "Age", "Pay", "Age", "Pay"],
        ["a", 1, 2, 3, 4],
        ["b", 5, 6, 7, 9],
    ]
    result = read(workbook(rows, merged=["A1:A2", "B1:C1", "D1:E1"]))
    assert list(result.values) == ["Town", "Men Age", "Men Pay", "Women Age", "Women Pay"]


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
def test_a_newer_error_value_is_a_missing_cell(error):
    source = zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [1, 2], ["#N/A", 3], [4, 5]])))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"#N/A", error))
    assert error in content.getvalue()
    assert read(content.getvalue()).values == {"a": [1, None, 4], "b": [2, 3, 5]}


def test_durations_in_a_sheet_may_stand_beside_text():
    rows = [["lap", "day"], *([timedelta(hours=n), date(1970, 1, n)] for n in (1, 30)), ["?", date(1970, 1, 3)]]
    assert read(workbook(rows)).values == {"lap": [3600, 108_000, None], "day": [0, 29, 2]}


def test_an_old_workbook_reads_as_a_new_one():
    book = xlwt.Workbook()
    sheet = book.add_sheet("crops")
    formats = [xlwt.easyxf(num_format_str=code) for code in ("0%", "yyyy-mm-dd", "h:mm")]
    for j, name in enumerate(["farm", "share", "sown", "start"]):
        sheet.write(0, j, name)
    for i in (1, 2, 3):
        for j, value in enumerate([i / 4, date(1970, 1, i), time(i, 30)], 1):
            sheet.write(i, j, value, formats[j - 1])
    sheet.write_merge(1, 2, 0, 0, "Hill")
    sheet.write(3, 0, "Vale")
    book.save(content := io.BytesIO())
    expected = "farm,share,sown,start\nHill,25%,1970-01-01,01:30:00\nHill,50%,1970-01-02,02:30:00\n"
    expected += "Vale,75%,1970-01-03,03:30:00"
    assert read(content.getvalue()).values == read(expected).values
    assert sheet_names(Upload(content.getvalue(), "t")) == ["crops"]
    assert sheet_names(Upload(b"a,b\n1,2\n", "t")) == []
    assert refusal(read, content.getvalue()[:1000]).code == "malformed_file"


def arrow_file(array, **metadata):
    """A Parquet file with `array` as its column c, as pyarrow would write it."""
    x = arrow.Array([1.5, 2.5, 4], arrow.DataType.float64())
    fields = [
        arrow.Field("x", x.type),
        arrow.Field("c", array.type, metadata={f"ARROW:extension:{k}": v for k, v in metadata.items()}),
    ]
    arro3.io.write_parquet(arrow.Table.from_arrays([x, array], schema=arrow.Schema(fields)), content := io.BytesIO())
    return content.getvalue()


def test_parquet_types_that_polars_lacks_are_read():
    types = arrow.DataType
    texts, counts = arrow.Array(["0.25", None, "-3"], types.string()), arrow.Array([0, 86_400_000, None], types.int64())
    assert read(arrow_file(texts.cast(types.decimal256(76, 38)))).values["c"] == [0.25, None, -3]
    zoned = read(arrow_file(counts.cast(types.timestamp("ms", tz="+05:30"))))
    assert (zoned.values, zoned.columns["c"].type) == ({"x": [1.5, 2.5, 4], "c": [0, 1, None]}, "date")
    documents = arrow.Array(['{"a":1}', "{}", "{}"], types.string())
    assert read(arrow_file(documents, name="arrow.json", metadata="")).values["x"] == [1.5, 2.5, 4]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "2M", "W", "W-MON", "W-THU", "B", "D", "h", "min", "s"])
def test_a_period_is_the_date_on_which_it_starts(frequency):
    periods = pd.PeriodIndex(["1965-03-02", "2020-01-01", "2024-11-21"], freq=frequency)
    expected = periods.year.tolist() if frequency == "Y" else read(pd.DataFrame({"c": periods.start_time})).values["c"]
    ordinals = arrow.Array(periods.asi8.tolist(), arrow.DataType.int64())
    content = arrow_file(ordinals, name="pandas.period", metadata=json.dumps({"freq": periods.freqstr}))
    assert read(content).values["c"] == read(pd.DataFrame({"c": periods})).values["c"] == expected


def test_partition_folders_are_columns(tmp_path):
    folders = ["city=New%20York/year=2023", "city=Nice/year=2024", "city=__HIVE_DEFAULT_PARTITION__/year=2024"]
    for number, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True)
        pl.DataFrame({"x": [number + 0.5]}).write_parquet(tmp_path / folder / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = {"x": [0.5, 1.5, 2.5], "city": ["New York", "Nice", None], "year": [2023, 2024, 2024]}
    assert read(tmp_path).values == read([str(tmp_path / "**/*.parquet")]).values == expected
    (tmp_path / folders[0] / "own.csv").write_text("x,Year\n1,1999\n")
    assert read(tmp_path / folders[0] / "own.csv").values == {"x": [1], "Year": [1999], "city": ["New York"]}
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log/0.json").touch()
    assert refusal(read, tmp_path).code == "unreadable_file"
