import csv
import gzip
import io
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import LinserveError, TooLarge
from linserve.tables.sources.content import Content
from linserve.tables.sources.stretches import stretches_of
from linserve.tables.sources.text import Text
from tests.support.tables import limited, read, refusal

CLEAN = "area,city,price\n137.5,Nice,145\n104.25,Lyon,110\n99,Nice,93.5\n"
VALUES = {"area": [137.5, 104.25, 99], "city": ["Nice", "Lyon", "Nice"], "price": [145, 110, 93.5]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.rstrip(),
        *(CLEAN.rstrip() + end for end in ("\x1a", "\n\x1a")),
        "\ufeff" + CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", ",,\n", "\n\n", "\n,,\n", "\n  \n")),
        CLEAN.replace("price", "price,"),
        CLEAN.replace(",Nice", ', "Nice"'),
        "sep=;\n" + GERMAN,
        GERMAN,
        "Sales, spring\n\n" + GERMAN,
        "Sales,,\n,,\n" + CLEAN,
        "Exported,2024-01-01\nRows,3\n\n" + CLEAN,
        "# a comment\n" + CLEAN,
        "House,,Money\n" + CLEAN,
        CLEAN + "Total,,348.5\n",
        CLEAN + "340.75,TOTAL,348.5\n",
        gzip.compress(CLEAN.encode(), mtime=0),
        *(CLEAN.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    ],
)
def test_a_file_saved_another_way_reads_the_same(text):
    result = read(text)
    assert result.values == VALUES
    assert result.table.fingerprint == read(CLEAN).table.fingerprint


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Größe", "España", "m²", "°C", "prix €", "crème brûlée")),
        ("面积", "gbk"),
        ("房间数量", "gbk"),
        ("カテゴリ", "cp932"),
        ("면적", "cp949"),
        ("площадь", "cp1251"),
    ],
)
def test_a_legacy_encoding_is_found_and_noted(name, encoding):
    result = read(f"{name},y\n1.5,2\n2.5,3\n".encode(encoding))
    assert list(result.values) == [name, "y"]
    assert result.notes == ["encoding_guessed"]


def test_an_accent_late_in_the_file_decides_the_encoding():
    text = "x,city\n" + f"1.5,{'Nice' * 50}\n" * 6000 + "2.5,Zürich\n"
    with limited(BLOCK_BYTES=2**19):
        result = read(text.encode("cp1252"))
    assert result.values["city"][-1] == "Zürich"
    assert (result.notes, result.table.reading.encoding) == (["encoding_guessed"], "cp1252")


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.text("a,é\r\n", max_size=12),
    st.sampled_from([None, "utf-8-sig", "utf-16"]),
    st.integers(1, 9),
    st.integers(0, 2),
)
def test_stretches_hold_the_lines_that_python_reads(text, encoding, size, skipped):
    file = Text(Content(text.encode(encoding or "utf-8"), "t.csv"), encoding)
    lines = [line.removesuffix("\n") + "\n" for line in io.StringIO(text, None)]
    found = [pair for each in stretches_of(file, size, skipped) for pair in zip(each.lines, each.texts(), strict=True)]
    assert found == list(enumerate(lines, 1))[skipped:]


def test_a_damaged_byte_is_refused_with_its_line():
    error = refusal(read, "x,city\n1,Zürich\n2,Köln\n3,Orléans\n4,Málaga\n".encode() + b"5,N\xffce\n")
    assert (error.code, error.line) == ("wrong_encoding", 6)


@pytest.mark.parametrize("block_bytes", [1, 30, 2**20])
@pytest.mark.parametrize("row", ["1.5,Nice", "1.5,Nice,2,7", "1.5", '1.5,"a,b"'])
def test_a_short_or_long_row_is_refused_with_its_line(row, block_bytes):
    text = 'Title\n\narea,city,price\n1.5,"two\nlines",2\n\n2.5,Nice,3\n' + row + "\n3.5,Nice,4\n4.5,Lyon,5\n"
    with limited(BLOCK_BYTES=block_bytes):
        error = refusal(read, text)
    assert (error.code, error.line) == ("wrong_length", 8)


def test_a_short_and_a_long_row_do_not_cancel_out():
    assert refusal(read, CLEAN + "1,Nice\n1,Nice,2,3\n").line == 5


@pytest.mark.parametrize("row", ["7.5,8.5,9.5", "7.5"])
def test_a_row_of_the_wrong_length_is_refused_at_the_start_of_a_stretch(row):
    with limited(BLOCK_BYTES=2):
        assert refusal(read, "a,b\n" + "1.5,2.5\n" * 3 + row + "\n" + "3.5,1.5\n" * 3).line == 5


def test_a_cell_under_a_trailing_separator_makes_a_long_row():
    assert refusal(read, "a,b,\n1,2,\n3,4,5\n6,7,\n").line == 3


def test_a_quote_left_open_is_refused_and_swallows_no_rows():
    error = refusal(read, 'x,note\n1,a\n2,"b\n3,c\n4,"d"\n')
    assert (error.code, error.line) == ("malformed_file", 3)


def test_a_quote_inside_a_bare_cell_is_text():
    assert read('x,size\n1,5" pipe\n2,7" pipe\n3,5" pipe\n').values["size"] == ['5" pipe', '7" pipe', '5" pipe']


def test_rows_that_start_like_compressed_data_are_read():
    assert read("term,y\nx^2,1\nx^3,2\nx^2,3\n").values["term"] == ["x^2", "x^3", "x^2"]


def test_a_level_called_total_is_not_a_totals_row():
    text = "sex,n\nF,1\nM,2\nTotal,3\nF,4\nM,5\nTotal,9\n"
    for block_bytes in (1, 2**20):
        with limited(BLOCK_BYTES=block_bytes):
            assert read(text).table.rows == 6


def test_totals_without_a_label_are_refused():
    text = "a,b\n1,2.5\n4,1\n2,2\n3,7\n5,1\n"
    error = refusal(read, text + "15,13.5\n")
    assert (error.code, error.line) == ("total_row", 7)
    assert read(text + "15,13\n").table.rows == 6


def test_one_column_may_have_decimal_commas():
    assert read("x\n1,5\n2\n").values == {"x": [1.5, 2]}


def test_a_small_two_column_table_is_found_under_details():
    assert list(read("Source,ERP\nRows,2\n\nx,y\n1,2\n3,5\n").values) == ["x", "y"]
    assert list(read(",y\n0,2\n1,5\n").values) == ["column_1", "y"]


@pytest.mark.parametrize(
    ("content", "options", "code"),
    [
        ("", {}, "empty_table"),
        ("x,y\n", {}, "empty_table"),
        ("x, X \n1,2\n3,5\n", {}, "duplicate_column"),
        ("1.5,2\n2.5,3\n", {}, "missing_header"),
        (CLEAN, {"separator": "ab"}, "invalid_option"),
        *((CLEAN, {"encoding": name}, "invalid_option") for name in ("klingon", "hex", "utf-16", "idna")),
        (CLEAN, {"date_format": "dd/mm/yyyy"}, "invalid_option"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "malformed_file"),
        (b"%PDF-1.7\n", {}, "unknown_format"),
        (b"PK\x03\x04broken", {}, "malformed_file"),
        (b"PAR1\x15\x00broken", {}, "malformed_file"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(content, options, code):
    assert refusal(read, content, **options).code == code


@pytest.mark.parametrize(
    ("limit", "content", "code"),
    [
        ({"UNPACKED_FLOOR": 1000}, gzip.compress(b"x,y\n" + b"1,2\n" * 1000, mtime=0), "table_too_large"),
        ({"MAX_COLUMNS": 2}, CLEAN, "too_many_columns"),
        ({"MAX_LINE_BYTES": 10}, CLEAN, "line_too_long"),
        ({"MAX_LEVELS": 1}, CLEAN, "too_many_levels"),
    ],
)
def test_limits(limit, content, code):
    with limited(**limit):
        error = refusal(read, content, ["city"] if code == "too_many_levels" else [])
    assert isinstance(error, TooLarge)
    assert error.code == code


WORDS = st.text('ab ,;"\n|é', max_size=5).map(lambda text: f"w{text}w")
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(FLOATS, WORDS, st.integers(-(10**9), 10**9)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 40, 2**20]),
)
def test_what_the_csv_module_writes_comes_back_exactly_with_its_lines(rows, separator, quoting, block_bytes):
    rows = [(0.5, "ww", 1), *rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("x", "word", "n"), *rows])
    with limited(BLOCK_BYTES=block_bytes, MEMORY_BYTES=64):
        result = read(text.getvalue(), ["x", "word", "n"], separator=separator, as_typed=["word"])
    assert list(zip(*result.values.values(), strict=True)) == rows
    assert result.lines == [2 + i + sum(word.count("\n") for _, word, _ in rows[:i]) for i in range(len(rows))]


def test_damaged_files_are_read_or_refused_alike_at_any_block_size():
    def outcome(content):
        try:
            return read(content).values
        except LinserveError as error:
            return error.code, error.line

    rng = random.Random(0)
    for _ in range(80):
        content = bytearray(CLEAN.encode() + b'5,"Nice",7\n')
        for _ in range(rng.randint(1, 3)):
            content.insert(rng.randrange(len(content)), rng.choice(b',;"\n\r\0 .-e\xff{'))
        whole = outcome(bytes(content))
        with limited(BLOCK_BYTES=1):
            assert outcome(bytes(content)) == whole, content


def test_a_thread_that_outlives_the_main_one_can_read_a_file():
    program = """
import threading
from tests.support.tables import read
read("a,b\\n0,0\\n")
threading.Thread(target=lambda: threading.main_thread().join() or print(read("a,b\\n1,2\\n3,4\\n").values["a"])).start()
"""
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("[1.0, 3.0]\n", "")
