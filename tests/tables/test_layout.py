"""Where a table starts and ends, and which of its rows are data."""

import random
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linserve
from linserve.tables.formats.layout import ledger, totals
from tests.support.tables import limited, read, refusal
from tests.tables.test_formats import workbook

RANDOM = random.Random(0)
NAMES = ["region", "shop", "visits", "price", "sales"]
ROWS = [
    [
        region,
        f"Shop {region[0]}{n}",
        RANDOM.randint(10, 90),
        RANDOM.randint(100, 900) / 100,
        RANDOM.randint(2000, 4000) / 10,
    ]
    for region in ("North", "South", "West")
    for n in range(4)
]
GROUPS = [ROWS[:4], ROWS[4:8], ROWS[8:]]
CLEAN = {name: [row[j] for row in ROWS] for j, name in enumerate(NAMES)}


def text(*rows, separator=","):
    return "".join(separator.join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


def total(rows, region=None, shop=None, of=sum):
    return [region, shop, round(of([row[2] for row in rows]), 1), None, round(of([row[4] for row in rows]), 1)]


def mean(values):
    return sum(values) / len(values)


def subtotalled(label, *statistics):
    """`statistics` pairs each label's ending with its function."""
    return [
        row
        for rows in GROUPS
        for row in (*rows, *(total(rows, *label(rows[0][0] + end), of=of) for end, of in statistics or [("", sum)]))
    ]


def averaged(rows, region=None):
    return [region, None, *(round(mean([row[j] for row in rows]), 3) for j in (2, 3, 4))]


BODIES = {
    "total over a source": [*ROWS, total(ROWS, "Total"), ["Till records", None, None, None, None]],
    "total first": [total(ROWS, "All regions"), *ROWS],
    "total under its own name": [*ROWS[:5], total(ROWS, "World"), *ROWS[5:]],
    "total of a longer list": [*ROWS, total(ROWS * 2, "Total (with others)")],
    "subtotals": subtotalled(lambda region: (region, "Subtotal")),
    "as Excel writes them": [*subtotalled(lambda region: [f"{region} Total"]), total(ROWS, "Grand Total")],
    "in German": [*subtotalled(lambda region: [f"Summe {region}"]), total(ROWS, "Gesamtergebnis")],
    "in Chinese": [*subtotalled(lambda region: (region, "小计")), total(ROWS, "合计")],
    "without labels": [*subtotalled(lambda region: ()), total(ROWS)],
    "over their groups": [total(ROWS, "Land"), *(r for rows in GROUPS for r in (total(rows, rows[0][0]), *rows))],
    "averages as Excel writes them": [
        *subtotalled(lambda label: [label], (" Average", mean)),
        total(ROWS, "Grand Average", of=mean),
    ],
    "averages under one label": subtotalled(lambda region: (region, "Mean"), ("", mean)),
    "averages beside totals": subtotalled(lambda label: [label], (" Total", sum), (" Avg", mean), (" Max", max)),
    "averages without labels": [*(r for rows in GROUPS for r in (*rows, averaged(rows))), averaged(ROWS)],
    "averages over their groups": [r for rows in GROUPS for r in (averaged(rows, rows[0][0]), *rows)],
    "a group of one row": [r for rows in (ROWS[:5], ROWS[5:6], ROWS[6:]) for r in (*rows, total(rows))],
    "statistics": [*ROWS, [], total(ROWS, "Max", of=max), total(ROWS, "Average", of=mean)],
    "footnotes": [*ROWS, [], ["Source: city register"], ["Updated in March"]],
    "footnotes with commas": [*ROWS, ["Source: register", " 2023", " table 4"], [1, "Provisional"]],
    "marked footnotes": [*ROWS, [None] * 5, ["* estimate", None, None, None, None]],
    "a count of rows": [*ROWS, ["(12 rows)"]],
    "export details": [*ROWS, [], ["Generated on", "2024-01-31", None, None, None]],
    "units": [[None, None, "1/day", "EUR", "k€"], *ROWS],
    "units in figures": [["-", "-", "1", "(EUR)", "k€"], *ROWS],
    "Qualtrics": [
        ["Region?", "Your shop", "How often?", "Price paid", "Sales"],
        [f"{{ImportId:{n}}}" for n in NAMES],
        *ROWS,
    ],
    "joined files": [*ROWS[:6], NAMES, *ROWS[6:]],
}


@pytest.mark.parametrize("kind", BODIES)
def test_rows_that_are_not_data_are_skipped_with_a_note(kind):
    rows = [NAMES, *BODIES[kind]]
    with limited(BLOCK_BYTES=100):
        results = [read(text(*rows))]
    results += [read(text(*rows)), read(workbook(rows)), read(text(*rows, separator=";").replace(".", ","))]
    for result in results:
        assert result.values == CLEAN
        assert any(code.endswith("_skipped") for code in result.notes)


@pytest.mark.parametrize("kind", ["as Excel writes them", "total over a source", "statistics"])
def test_a_long_table_is_read_again_for_its_totals(kind, monkeypatch):
    monkeypatch.setattr(totals, "REPORT_ROWS", 3)
    monkeypatch.setattr(ledger, "SINGLE_ROWS", 2)
    with limited(BLOCK_BYTES=200):
        assert read(text(NAMES, *BODIES[kind])).values == CLEAN


def long_groups(*sizes):
    rng = random.Random(1)
    rows = ([rng.randint(1, 90), rng.randint(100, 900) / 100, rng.randint(1, 4000) / 10] for _ in range(sum(sizes)))
    return [[[f"R{group}", "Shop", *next(rows)] for _ in range(size)] for group, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("sizes", "grouped"),
    [
        ([100] * 60, lambda rows: [*rows, total(rows)]),
        ([1500, 3000, 1500], lambda rows: [*rows, total(rows)]),
        ([1500, 3000, 1500], lambda rows: [total(rows, rows[0][0]), *rows]),
        ([100] * 60, lambda rows: [*rows, averaged(rows)]),
        ([1500, 3000, 1500], lambda rows: [*rows, averaged(rows, f"{rows[0][0]} Average")]),
    ],
)
def test_a_long_table_loses_the_rows_that_sum_up_its_groups(sizes, grouped, monkeypatch):
    monkeypatch.setattr(ledger, "SINGLE_ROWS", 50)
    result = read(text(NAMES, *(row for rows in long_groups(*sizes) for row in grouped(rows))))
    assert (result.table.rows, result.notes) == (6000, ["total_row_skipped"])


def test_a_row_that_comes_near_a_sum_by_chance_does_not_close_its_group():
    first, second = long_groups(6, 5)
    first[2][2:] = [first[0][2] + first[1][2], 2.5, round((first[0][4] + first[1][4]) * 1.004, 1)]
    assert read(text(NAMES, *first, total(first), *second, total(second))).table.rows == 11


def test_totals_of_very_long_groups_are_refused_until_totals_is_set():
    content = text(NAMES, *(row for rows in long_groups(7000, 5500) for row in (*rows, total(rows))))
    assert refusal(read, content).code == "total_row"
    assert read(content, totals="skip").table.rows == 12_500


def test_totals_in_only_a_part_of_the_table_are_refused_until_totals_is_set():
    *first, last = long_groups(5, 6, 7, 8)
    content = text(NAMES, *(row for rows in first for row in (*rows, total(rows))), *last)
    assert refusal(read, content).message.startswith("t.csv line 7, 14, 22 hold the totals")
    assert [read(content, totals=choice).table.rows for choice in ("skip", "keep")] == [26, 29]


@pytest.mark.parametrize("at", [0, 2, 12])
@pytest.mark.parametrize(
    "row",
    [
        ["West", "Total Wine", 50, 2.5, 310.5],
        ["West", "Total Wine", ROWS[0][2] + ROWS[1][2], 2.5, 310.5],
        ["West", "Total", 88, 1.5, 390.5],
        ["West", "Average Joe", 50, 5.5, 300.5],
        ["West", "Max", 88, 1.5, 390.5],
        total(ROWS[:2], "West", "Shop X"),
        ["West", "Shop X", None, None, None],
    ],
)
def test_a_real_row_is_kept(row, at):
    assert read(text(NAMES, *ROWS[:at], row, *ROWS[at:])).table.rows == 13


def test_a_shop_called_total_counts_in_its_subtotal():
    north = [*ROWS[:3], ["North", "Total Wine", 50, 2.5, 310.5]]
    rows = [*north, total(north, "North Total"), *ROWS[4:], total(ROWS[4:], "Rest Total")]
    assert read(text(NAMES, *rows)).values["shop"] == [row[1] for row in (*north, *ROWS[4:])]


def test_a_repeated_outlier_is_not_a_total():
    assert read(text(NAMES, *ROWS, *[["West", "Hub", 12_345_678, 2.5, 7_654_321.5]] * 2)).table.rows == 14


@pytest.mark.parametrize("doses", [(1, 2, 3), (0, 1, 2, 3), (100, 200, 300), (750, 500, 250), (12.5, 37.5, 25)])
@pytest.mark.parametrize("repeats", [20, 2000])
def test_doses_that_recur_through_an_experiment_are_not_totals(doses, repeats):
    rows = [[dose, 2 * dose, "ab"[at % 2]] for at, dose in enumerate(doses * repeats)]
    assert read(text(["dose", "cost", "outcome"], *rows)).table.rows == len(rows)


def test_totals_settles_a_doubt_either_way():
    doubtful = "a,b\n1,2.5\n4,1\n2,2\n3,7\n5,1\n15,13.5\n"
    assert "Set totals" in refusal(read, doubtful).message
    assert [read(doubtful, totals=choice).table.rows for choice in ("skip", "keep")] == [5, 6]
    assert read(text(NAMES, *BODIES["subtotals"]), totals="keep").table.rows == 15


@pytest.mark.parametrize("last", ["West,Shop X,12", "West", "We"])
def test_a_file_cut_short_is_still_refused(last):
    assert refusal(read, text(NAMES, *ROWS) + last).line == 14


@pytest.mark.parametrize("first", ["abc,1", "abc,def"])
def test_a_bad_first_cell_is_not_a_unit(first):
    assert refusal(read, f"x,n\n{first}\n1.5,a\n2.5,b\n3.5,a\n").line == 2


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([3, 30, 3000]))
def test_random_rows_are_all_data(seed, rows, size):
    rng = random.Random(seed)
    counts = [rng.randint(0, size) for _ in range(rows)]
    cells = [
        [rng.choice(["Total Wine", "Average", "All Saints", "Co-op"]), n, n * 1.25, rng.randint(1, size)]
        for n in counts
    ]
    assert read(text(["shop", "count", "cost", "size"], *cells)).table.rows == rows


def test_surveymonkey_names_its_columns_in_two_rows():
    rows = [
        [100 + n, ["Yes", "No"][n % 2], "Tea" if n % 3 else None, "Milk" if n % 4 else None, n % 5] for n in range(12)
    ]
    head = [["Respondent ID", "Happy?", "Drinks?", None, "Score"], [None, "Response", "Tea", "Milk", "Response"]]
    result = read(text(*head, *rows))
    assert (list(result.values), result.table.rows) == (["Respondent ID", "Happy?", "Tea", "Milk", "Score"], 12)
    single = text(["ID", "Happy?", "Sure?"], [None, "Response", "Response"], *(row[:2] + row[1:2] for row in rows))
    assert read(single).columns["Happy?"].levels == ("No", "Yes")


def test_groups_of_years_are_named_by_both_rows():
    result = read("Town,Men,,Women,\n,2019,2020,2019,2020\na,1,2,3,4\nb,5,6,7,9\n")
    assert list(result.values) == ["Town", "Men 2019", "Men 2020", "Women 2019", "Women 2020"]


@pytest.mark.parametrize(
    "rows", [ROWS, [row[2:] for row in ROWS], [[*word] for word in ("axp", "byq", "ayp", "bxq")], [[3, 70], [5, 41]]]
)
def test_a_first_row_of_data_is_refused_until_header_says_so(rows):
    for content in (text(*rows), workbook(rows)):
        assert "Set header" in refusal(read, content).message
        result = read(content, header="none")
        assert result.values == {f"column_{j + 1}": [row[j] for row in rows] for j in range(len(rows[0]))}
        assert not any("no name" in reason for reason in result.left_out.values())


@pytest.mark.parametrize(
    "names", ["town,2019,2020,2022", "id,1,2,3", "0,1,2,3", "town,0-17,18-64,65+", "at,400.5,401,401.5"]
)
def test_numbers_can_name_columns(names):
    assert list(read(f"{names}\na,5,6,9\nb,7,1,3\n").values) == names.split(",")


def test_header_gives_the_row_as_an_editor_counts_it():
    rows = [["rate", "cap"], [1, 2], [3, 4], [5, 6], *[[]] * 120, NAMES, *ROWS]
    assert read(text(*rows), header=125).values == read(workbook(rows), header=125).values == CLEAN
    assert refusal(read, text(*rows), header=5).code == refusal(read, text(*rows), header=999).code == "invalid_option"


@pytest.mark.parametrize(
    "content",
    [
        '"x" "kind" "y"\n"1" 1.5 "a b" 2\n"2" 2.5 "c" 4\n"7" 3 "c" 5\n',
        '"x","kind","y"\n"p",1.5,"a b",2\n"q",2.5,"c",4\n"r",3,"c",5\n',
        "x\tkind\ty\nfirst car\t1.5\ta b\t2\nsecond\t2.5\tc\t4\nthird\t3\tc\t5\n",
        '"x" "kind" "y"\n"1" 1,5 "a b" 2\n"2" 2,5 "c" 4\n"3" 3,0 "c" 5\n',
        'x kind y\n 1.5   "a b"\t2\n 2.5   c\t4 \n 3     c\t5\n',
        'x\tkind\ty\n1.5\t"a b"\t2\n2.5 c\t4\n3\t\tc\t5\n',
        'Some words of a title, and then more\n\nx kind y\n1.5 "a b" 2\n2.5 c 4\n3 c 5\n\nSource: a lab book page 4\n',
        '# x kind y\n1.5 "a b" 2\n2.5 c 4\n3 c 5\n',
    ],
)
def test_row_names_and_white_space(content):
    result = read(content, ["x", "kind", "y"])
    result.values.pop("column_1", None)
    assert result.values == {"x": [1.5, 2.5, 3], "kind": ["a b", "c", "c"], "y": [2, 4, 5]}


def test_row_names_beside_one_column():
    assert read('"x"\n"1" 5\n"2" 7\n').values == {"column_1": [1, 2], "x": [5, 7]}


def test_a_first_row_of_gaps_is_data():
    assert read("town,a,b\nAy,n.d.,n.d.\nBe,1,2\nCe,n.d.,n.d.\nDe,3,4\n", ["town"], as_typed=["a", "b"]).table.rows == 4


def test_spaces_inside_cells_and_unquoted_decimal_commas_are_not_those():
    assert list(read("full name\tage\nAl Bo\t3\nCy Do\t4\n").values) == ["full name", "age"]
    assert list(read("town\nNew York\nSan Jose\nLa Paz\n").values) == ["town"]
    assert refusal(read, "x,y\n1,2,5\n2,4,1\n3,6,2\n").code == "wrong_length"


@pytest.mark.parametrize("kind", ["as Excel writes them", "without labels", "footnotes", "units"])
def test_scoring_and_evaluating_skip_what_training_skipped(kind, tmp_path):
    (path := tmp_path / "t.csv").write_text(text(NAMES, *BODIES[kind]))
    model = linserve.train(path, target="sales", features=["visits"], test_size=0)
    with pytest.warns(UserWarning, match="skipped"):
        assert model.predict(path).tolist() == model.predict({"visits": CLEAN["visits"]}).tolist()
    assert linserve.evaluate(model, path)["rmse"] == pytest.approx(model.card.metrics.train["rmse"])


def test_a_model_that_met_no_totals_answers_every_row(tmp_path):
    model = linserve.train(CLEAN, target="sales", features=["visits"])
    (path := tmp_path / "t.csv").write_text(text(NAMES, *BODIES["subtotals"]))
    assert len(model.predict(path)) == 15


@pytest.mark.parametrize(
    ("above", "header", "names"),
    [([], "none", ["column_3", "column_5"]), ([["a"] * 5, *ROWS[:3], NAMES], 5, NAMES[2::2])],
)
def test_a_model_remembers_header_only_for_files_like_its_own(above, header, names, tmp_path):
    (own := tmp_path / "own.csv").write_text(text(*above, *ROWS))
    (plain := tmp_path / "plain.csv").write_text(text(names[:1], *(row[2:3] for row in ROWS)))
    model = linserve.train(own, target=names[1], features=names[:1], header=header)
    with warnings.catch_warnings(action="error"):
        assert model.predict(own).tolist() == model.predict(plain).tolist()
