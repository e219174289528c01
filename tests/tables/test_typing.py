import pickle
from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.tables import Upload, open_source
from linserve.tables.convert.date_text import DateFormats
from linserve.tables.convert.markers import Markers
from linserve.tables.formats.values import piece_of_values
from linserve.tables.infer.profile import Profile
from linserve.tables.infer.profiling import add_piece, finish_profile
from tests.support.tables import column, limited, read, refusal


def day(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86400


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["760.", ".11019", "-1e-3", "+2", "3 "], [760, 0.11019, -0.001, 2, 3]),
        (["1,5", "1.234,5", "1.234", "-2"], [1.5, 1234.5, 1234, -2]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1\xa0234,5", "1 000", "1'000"], [1234.5, 1000, 1000]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200", "-$5", "($7)", "$-2", "0"], [1200, -5, -7, -2, 0]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["90 m²", "45.5 m²"], [90, 45.5]),
        (["5%", "7.5%"], [5, 7.5]),
        (["１２", "−3"], [12, -3]),
        (["1", "", "NA", "n/a", "NaN", "null", "?", "#DIV/0!", "2"], [1, *[None] * 7, 2]),
        (["007.5", "010.0"], [7.5, 10]),
    ],
)
def test_numbers(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "code", "line"),
    [
        (["1", "2", "about 3"], "not_a_number", 4),
        (["1", "2", "90k"], "not_a_number", 4),
        (["1 kg", "2 kg", "300 g"], "not_a_number", 4),
        (["1 kg", "2 kg", "3"], "not_a_number", 4),
        (["1.5", "2.5", "3,5"], "not_a_number", 4),
        ([*map(str, range(40)), *["unknown"] * 60], "not_a_number", 42),
        (["950", "1,234"], "ambiguous_number", 3),
        (["1.5", "inf"], "not_finite", 3),
        (["1", "1e999"], "not_finite", 3),
        (["01/03/2024", "05/03/2024"], "ambiguous_date", 2),
        (["24-01-15", "24-02-16"], "ambiguous_date", 2),
        (["13/03/2024", "14/03/2024", "03/15/2024"], "not_a_date", 4),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "not_a_date", 4),
        (["2024-01-01", "2024-01-02", "45000"], "not_a_date", 4),
    ],
)
def test_a_cell_that_does_not_fit_is_refused_with_its_line(cells, code, line):
    error = refusal(column, cells)
    assert (error.code, error.line, error.column) == (code, line, "x")
    assert cells[line - 2] in error.message


def test_an_ambiguous_mark_is_settled_by_other_columns_or_by_the_option():
    assert "decimal" in refusal(read, "a;b\n1.234;1\n950;2\n").message
    assert read("a;b\n1.234;1,5\n950;2\n").values["a"] == [1234, 950]
    assert read("a;b\n1.234;1.5\n950;2\n").values["a"] == [1.234, 950]
    assert column(["1,234", "2,345"], decimal=",") == [1.234, 2.345]
    assert column(["1,234", "2,345"], decimal=".") == [1234, 2345]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y年%m月%d日",
    ],
)
def test_dates(spelling):
    dates = [date(2024, 3, 1), date(2023, 12, 31), date(1999, 2, 13)]
    assert column([each.strftime(spelling) for each in dates] + ["NA"]) == [
        *(day(*d.timetuple()[:3]) for d in dates),
        None,
    ]


def test_times_are_fractions_of_a_day_in_utc():
    cells = ["2024-03-01T18:00:00", "2024-03-01 20:00+02:00", "1 Mar 2024 6:00 PM", "2024-03-01T18:00:00.000Z"]
    assert column(cells) == [day(2024, 3, 1, 18)] * 4
    assert column(cells[:1] * 2) == column(cells[3:] * 2) == [day(2024, 3, 1, 18)] * 2


def test_date_format_settles_the_order_and_reads_bare_digits():
    assert column(["01/03/2024", "01/03/2024 12:00"], date_format="%m/%d/%Y") == [day(2024, 1, 3), day(2024, 1, 3, 12)]
    assert column(["20240301", "20240415"], date_format="%Y%m%d") == [day(2024, 3, 1), day(2024, 4, 15)]
    assert refusal(column, ["01/03/2024", "02/03/2024", "01/03/24"], date_format="%d/%m/%Y").line == 4


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["NA", "None", "EU"],
        ["18.00.00", "19.00.00"],
        ["4wd", "4wd", "fwd"],
        ["1.10", "1.1", "a", "b", "c"],
        ["A", "a"],
        ["1A", "1B", "2A", "2B"],
    ],
)
def test_text_stays_as_it_is(cells):
    assert column(cells) == cells


@pytest.mark.parametrize("block_bytes", [50, 2**20])
def test_a_type_holds_for_the_whole_file(block_bytes):
    with limited(BLOCK_BYTES=block_bytes, HEAD_ROWS=5):
        assert column(["1", "2"] * 20 + ["2.5"])[-1] == 2.5
        assert column(["10001"] * 40 + ["02134"])[::40] == ["10001", "02134"]
        assert column(["1.200"] * 40 + ["2,5"])[::40] == [1200, 2.5]
        assert column(["01/02/2024"] * 40 + ["01/13/2024"])[0] == day(2024, 1, 2)
        assert refusal(column, ["1.5"] * 40 + ["oops"]).line == 42


def test_levels_merge_by_case_and_sort_as_r_does():
    result = read("x,n\n nice,1\nNice,2\nNice ,3\nZug,4\nÉvian,5\nlyon,6\n,7\n", ["x"])
    assert result.columns["x"].levels == ("Évian", "lyon", "Nice", "Zug")
    assert result.columns["x"].missing == 1
    assert result.notes == ["levels_merged"]


@pytest.mark.parametrize(("other", "noted"), [("Le Mans.", True), ("Le  mans", True), ("Le Mans+", False)])
def test_levels_that_look_alike_stay_apart_with_a_note(other, noted):
    result = read(f"x,n\nLe Mans,1\n{other},2\nLe Mans,3\nA,4\na,5\n", ["x"])
    assert len(result.columns["x"].levels) == 4
    assert result.notes == ["similar_levels"] * noted


def test_as_typed_keeps_every_spelling_and_sorts_numbers_by_value():
    assert column(["Nice", "nice"], as_typed=["x"]) == ["Nice", "nice"]
    assert read("x,n\n10,1\n2,2\n2.0,3\n", as_typed=["x"]).columns["x"].levels == ("2", "2.0", "10")


def test_booleans():
    result = read("x,n\nTRUE,1\nfalse,2\nNA,3\nTrue,4\n")
    assert result.columns["x"].boolean
    assert result.values["x"] == ["true", "false", None, "true"]


def test_a_text_target_keeps_its_labels_and_na_is_missing_there():
    assert column(["Yes", "No", "NA"], target="x") == ["Yes", "No", None]


def test_the_users_markers_match_by_value_in_any_column():
    markers = {"missing_values": ("-200", "unknown")}
    assert column(["-200,0", "1,5", "Unknown", "-200"], **markers) == [None, 1.5, None, None]
    assert column(["a", "unknown", "-200.0"], **markers) == ["a", None, None]


def test_a_fault_in_a_column_that_is_not_asked_for_does_not_matter():
    with open_source(Upload(b"a,b\n1,1\n2,2\n3,oops\n", "t")) as source:
        assert source.read(["a"]).rows == 3


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [""] * 3, "empty"),
        ("x", ["19.99"] * 3, "constant"),
        ("x", ["a", "", ""], "one row"),
        ("", [0, 1, 2], "no name"),
        ("Unnamed: 0", [2, 0, 1], "no name"),
        *((name, [7, 3, 90], "identifier") for name in ("id", "customer_id", "PassengerId")),
        ("No.", [1, 2, 3], "identifier"),
        ("id", [1, 2, "x3"], "identifier"),
        ("name", [f"person {chr(65 + i % 20)}" for i in range(26)], "20 values in 26 rows"),
        ("x", [1, 2, 3], None),
        ("year", range(1950, 2100), None),
        ("t", [1700000000 + 60 * i for i in range(150)], None),
        ("NO", [12, 40, 7], None),
        ("paid", [1, 2, 3], None),
        ("store_id", [1, 2, 1, 2], None),
        ("x", "abcdab", None),
        ("x", ["y", "", "y", ""], None),
    ],
)
def test_which_columns_are_left_out(name, cells, reason):
    left_out = read(f"{name},y\n" + "".join(f"{cell},{i}.5\n" for i, cell in enumerate(cells))).left_out
    assert [reason in message for message in left_out.values()] == ([True] if reason else [])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**12), 10**12), max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "{} kg", "€{}"]),
)
def test_formatted_amounts_come_back_correctly_rounded(cents, marks, dress):
    cents = [150, *cents]
    cells = [dress.format(f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks))) for amount in cents]
    assert column(cells) == [amount / 100 for amount in cents]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["1,5", "2", "007", "$3", "13/01/2024", "NA", "word", None]), min_size=2, max_size=8))
def test_profiles_of_parts_merge_into_the_profile_of_the_whole(cells):
    def profile(part):
        result = Profile()
        add_piece(result, piece_of_values(part), Markers(()), DateFormats())
        finish_profile(result, DateFormats())
        return pickle.loads(pickle.dumps(result))

    merged = profile(cells[1:])
    merged.merge(profile(cells[:1]))
    assert merged == profile(cells)
