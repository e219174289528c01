import pickle
import re
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import linserve
from linserve.tables import Upload, open_source
from linserve.tables.convert.century import find_century_start, in_century
from linserve.tables.convert.date_text import DateFormats
from linserve.tables.convert.markers import Markers
from linserve.tables.formats.values import piece_of_values
from linserve.tables.infer.profile import Profile
from linserve.tables.infer.profiling import add_piece, finish_profile
from linserve.terms.levels import LevelMatcher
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
        (["..", "62", "..", ".", "...", ":", "27"], [None, 62, None, None, None, None, 27]),
        (["1 year", "2 years", "3 yrs.", "4 Years"], [1, 2, 3, 4]),
        (["1,200.5 sq. ft.", "900 sq ft", "850 sqft", "700 Square Feet"], [1200.5, 900, 850, 700]),
        (["1 inch", "2 inches", "3 in"], [1, 2, 3]),
        (["1 bedroom", "3 bedrooms"], [1, 3]),
        (["1 Jahr", "2 Jahre"], [1, 2]),
        (["5,4 l/100km", "7 l/100km"], [5.4, 7]),
        (["8GB", "16GB", "8GB", "16 gb"], [8, 16, 8, 16]),
        (["0,750", "1,250"], [0.75, 1.25]),
        (["0,750", "1,250", "1,250,000"], [750, 1250, 1250000]),
        (["09:30", "9:30 PM", "12:00:01 am", "2pm"], [34200, 77400, 1, 50400]),
        (["30:02:00", "-1:00:00", "3:45.5", "-1 day, 23:00:00", "PT1H30M"], [108120, -3600, 225.5, -3600, 5400]),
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
        (["1 m", "2 m", "3 M"], "not_a_number", 4),
        (["1 year", "2 years", "3 months"], "not_a_number", 4),
        ([f"{n} {'bushels' if n % 4 else 'pecks'}" for n in range(1, 20)], "not_a_number", 5),
        (["1", "2", "unknown", "1", "2", "unknown"], "not_a_number", 4),
        ([*"-" * 9, "3", "14", "15", "92"], "not_a_number", 2),
        ([*["suppressed"] * 30, *map(str, range(15))], "not_a_number", 2),
        (["1.5", "2.5", "0,750"], "not_a_number", 4),
        (["1:02:10", "59:30"], "ambiguous_number", 3),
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


@pytest.mark.parametrize(
    ("date", "spellings"),
    [
        ((1967, 4, 2), ["02APR1967", "2apr1967", "02APR67", "02APR1967:00:00:00"]),
        ((2019, 5, 1), ["May-19", "May '19", "05/2019", "2019M05", "2019 May"]),
        ((2013, 7, 1), ["2013Q3", "2013-Q3", "2013 q3", "Q3 2013", "3Q2013"]),
        ((2024, 9, 15), ["15 Sept 2024", "September 15th, 2024", "15. 9. 2024"]),
    ],
)
def test_other_spellings_of_a_date(date, spellings):
    assert [column([text] * 2) for text in spellings] == [[day(*date)] * 2] * len(spellings)


@pytest.mark.parametrize(
    "years",
    [range(1952, 1998, 3), range(1952, 1960), range(1995, 2006), range(1930, 2006, 5), range(2018, 2036), [1969, 2024]],
)
def test_two_digit_years_fall_in_the_century_that_keeps_them_together(years):
    start = find_century_start({year % 100 for year in years}, this_year=2026)
    assert [start + (year - start) % 100 for year in years] == list(years)


def test_years_that_may_be_past_or_future_need_century_start():
    years = [date.today().year + ahead for ahead in (10, 12, 15)]
    cells = [f"13/01/{year % 100:02}" for year in years]
    assert "century_start" in refusal(column, cells).message
    assert column(cells, century_start=years[0] - 110) == [day(year - 100, 1, 13) for year in years]


@given(st.dates(date(1900, 3, 1), date(2099, 12, 31)), st.integers(1850, 2050))
def test_a_date_keeps_its_day_and_month_in_another_century(given_date, start):
    year = start + (given_date.year - start) % 100
    assume((given_date.month, given_date.day) != (2, 29))
    moved = in_century(np.array([day(*given_date.timetuple()[:3], 6)]), start)
    assert moved.tolist() == [day(year, given_date.month, given_date.day, 6)]


@pytest.mark.parametrize(
    ("others", "codes", "is_code"),
    [
        ([10, 37, 88], [-999, -999], True),
        ([-12.5, 3, 21], [-99.9, -99.9], True),
        ([0, 2500, 4000], [-999, -999], True),
        ([1, 2, 5], [98, 99], True),
        ([1990, 2001, 2020], [9999, 9999], True),
        ([0.5, 2.5], [np.float32(-999.9).item()] * 2, True),
        ([10, 37, 88], [-999], False),
        ([18, 45, 80], [99, 99], False),
        ([-700, 20, 800], [-999, -999], False),
        ([199, 249, 299], [999, 999], False),
        ([0, 0], [999, 999], False),
    ],
)
def test_a_code_that_recurs_far_outside_the_data_is_refused(others, codes, is_code):
    cells = [*others, *codes]
    assert column(cells, missing_values=("x=none",)) == cells
    for table in ({"x": np.array(cells), "n": np.arange(len(cells)) % 2}, "x\n" + "\n".join(map(str, cells))):
        if is_code:
            markers = re.search("set missing_values to (\\S+),", refusal(read, table).message)[1].split(",")
            assert read(table, missing_values=tuple(markers)).values["x"] == [*others, *[None] * len(codes)]
        else:
            assert read(table).values["x"] == cells


@pytest.mark.parametrize(
    ("name", "cells", "is_counter"),
    [
        *((name, range(1, 9), True) for name in ("Order", "instant", "S.No", "obs")),
        *((name, range(30), True) for name in ("X", "Lfd", "Equation")),
        ("obs", [n for n in range(101, 140) if n % 7], True),
        ("setting", range(1, 13), False),
        *((name, range(1, 61), False) for name in ("x", "dose", "week", "time_s")),
        ("season", range(1961, 2021), False),
        ("wavelength", range(400, 700), False),
        ("order", [3, 1, 2, 5, 4], False),
    ],
)
def test_a_row_counter_is_left_out(name, cells, is_counter):
    table = {name: list(cells), "z": [n % 3 for n in cells], "y": [n / 2 for n in cells]}
    assert list(read(table, ["y"], target="y").left_out) == [name] * is_counter
    assert name in [c.name for c in linserve.train(table, target="y", features=[name]).card.inputs]


def test_a_counter_yields_to_a_date_but_stays_as_the_only_input():
    weeks = {"week": [1, 2, 3, 4], "y": [0.5, 2, 1, 3]}
    assert list(read(weeks | {"on": [date(2024, 1, d) for d in (1, 8, 15, 22)]}, ["y"], target="y").left_out) == [
        "week"
    ]
    assert not read({"Order": weeks["week"], "y": weeks["y"]}, ["y"], target="y").left_out


def test_times_with_a_slip_are_left_out_unless_they_are_asked_for():
    table = {"at": ["13:30", "10:30", "9.12"], "z": [1, 5, 2]}
    assert "'9.12'" in read(table).left_out["at"]
    assert refusal(read, table, ["at"]).row == 2


def test_full_width_letters_are_the_same_level():
    assert column(["male", "\uff4d\uff41\uff4c\uff45", "male", "m²", "m2"]) == ["male", "male", "male", "m²", "m2"]
    both = LevelMatcher(["male", "\uff4d\uff41\uff4c\uff45"])
    assert [both.code(text) for text in ("MALE", "\uff2d\uff41\uff4c\uff45")] == [0, 1]
    assert LevelMatcher(["female", "male"]).code("\uff2d\uff41\uff4c\uff45") == 1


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
        ["1Story", "2Story", "1Story", "1.5Fin", "SLvl"],
        ["2WD", "4WD", "2WD"],
        ["3G", "4G", "5G"],
        ["1. Single", "2. Married", "2. Married"],
        ["1st", "2nd", "3rd"],
        ["0", "1", "2", "3+", "3+"],
        ["2", "3", "9", "10"] * 2 + ["J", "Q", "K"] * 2,
        ["< 1 year", "1 year", "2 years", "5 years", "10+ years"] * 2,
        ["1:20", "1:40", "1:20", "1:40"],
        ["2009-10", "2010-11", "2011-12"],
        ["2014", "2014Q1", "2014Q2"],
        ["May-01", "May-17", "May-31", "Jun-01"],
        ["May 19", "Jun 19"],
        [f"{n} {street} Street" for n, street in enumerate(["Oak", "Elm", "Ash", "Fir", "Yew", "Bay", "Box"] * 3)],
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


@pytest.mark.parametrize(
    ("other", "levels", "notes"),
    [
        *((other, 3, ["levels_merged"]) for other in ("Le Mans.", "Le  mans", "Le\u00a0Mans")),
        ("Le Mans+", 4, []),
        ("A.", 4, ["similar_levels"]),
    ],
)
def test_spacing_and_a_closing_mark_make_no_new_level_but_a_code_keeps_them(other, levels, notes):
    result = read(f"x,n\nLe Mans,1\n{other},2\nLe Mans,3\nA,4\na,5\n", ["x"])
    assert (len(result.columns["x"].levels), result.notes) == (levels, notes)
    assert LevelMatcher(result.columns["x"].levels).code(other) is not None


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
