"""A text means the same in a Python or JSON row as in a frame or a file, though another parser reads it."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from linserve.errors import Invalid
from linserve.model.reading.rows import RowReader
from linserve.tables import Upload, inherited_reading, read_cells
from linserve.terms.inputs import Input

DATE_FORMATS = (
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%d%m%Y"),
    *("%d%b%Y", "%d-%b-%y", "%B %d, %Y", "%b-%y", "%b %y", "%Y-%m", "%m/%Y", "%YM%m", "%YQ3", "Q2 %Y", "%G-W%V-%u"),
    *("%Y年%m月%d日", "%Y", "%d/%m"),
)
CLOCKS = ("", "", "", " %H:%M", "T%H:%M:%S", "T%H:%M:%S.%fZ", " %I:%M %p", "T%H:%M+05:30", "T%H", ":%H:%M:%S")
MARKERS = st.sampled_from(["NA", "..", "-200", "-200.0", "oops", "#N/A", "inf"])

moments = st.datetimes(datetime(1905, 1, 1), datetime(2090, 1, 1))
dates = st.builds(lambda at, *form: at.strftime("".join(form)), moments, *map(st.sampled_from, (DATE_FORMATS, CLOCKS)))
digits = st.from_regex(r"[0-9]{1,3}([.,' ][0-9]{3}){0,2}([.,][0-9]{0,2})?|0[.,][0-9]{3}|1e-?[0-9]", fullmatch=True)
dresses = st.sampled_from(["{}", "{}", "-{}", "({})", "${}", "−{} €", "{}%", "{} kg", "{} Kgs.", "{} sq. ft.", "{}²"])
times = st.from_regex(r"[0-9]{1,2}:[0-9]{2}(:[0-5][0-9])?(\.5| pm)?|[1-9] days?, 1:00:00|PT[1-9]H", fullmatch=True)
numbers = st.builds(str.format, dresses, digits) | times
noise = st.text("0123456789-/.,: TQ%$ekgMay", min_size=1, max_size=10).filter(str.strip)


def outcome(read):
    try:
        cells, warnings = read()
    except Invalid as error:
        return error.code
    return np.nan_to_num(cells, nan=-1.25).tolist(), [warning.code for warning in warnings]


def check(columns, inputs, trained):
    reading = inherited_reading({"percent": None, "missing_values": ["-200"]} | trained)
    frame = pl.DataFrame(columns)
    in_rows = outcome(lambda: RowReader(inputs, reading).columns(columns))
    in_frame = outcome(lambda: read_cells(frame, inputs, reading))
    # Where several cells are bad, the two may name different ones.
    assert in_rows == in_frame or (frame.height * frame.width > 1 and {type(in_rows), type(in_frame)} == {str})
    return in_rows


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(dates | dates | noise | MARKERS, min_size=1, max_size=2),
    st.sampled_from([None, "%d/%m/%Y", "%m/%d/%Y", "%y-%m-%d", "%d%m%Y"]),
    st.sampled_from([None, 1925]),
)
@example(["20240331"], None, None)
@example(["13/01/2024", "01/02/2024"], "%m/%d/%Y", None)
def test_dates(texts, usual, century_start):
    check({"x": texts}, [Input("x", "date", imputed=True, century_start=century_start)], {"date_format": usual})


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(numbers | numbers | noise | MARKERS, min_size=1, max_size=2),
    st.sampled_from([None, "%", "kg", "$", "seconds"]),
    st.sampled_from([None, ".", ","]),
    st.sampled_from([None, "."]),
    st.sampled_from([None, "fraction"]),
)
@example(["2013Q3"], None, None, None, None)
def test_numbers(texts, unit, usual, own, percent):
    inputs = [Input("x", "number", imputed=True, unit=unit, decimal=own)]
    check({"x": texts}, inputs, {"decimal": usual, "percent": percent})


def test_one_column_settles_anothers_mark():
    inputs = [Input("a", "number"), Input("b", "number")]
    assert check({"a": ["1.234"], "b": ["2,5"]}, inputs, {}) == ([[1234, 2.5]], [])


@pytest.mark.parametrize("table", [Upload(b"x\n20240331\n", "t"), pl.DataFrame({"x": [20240331]})])
def test_a_date_of_eight_digits_may_come_as_a_number(table):
    inputs = [Input("x", "date")]
    rows = RowReader(inputs, inherited_reading({})).rows([20240331, "20240331", "2024-03-31"])[0]
    assert rows.tolist() == read_cells(table, inputs)[0].tolist() * 3 == [[19813]] * 3


def test_text_in_rows_needs_no_polars():
    code = (
        "import sys; from linserve.model.reading.rows import RowReader, Input, InheritedReading as Reading;"
        "RowReader([Input('a', 'number', unit='$'), Input('b', 'date')], Reading()).rows([['$1,200', 'May-19']]);"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
