import csv
import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import linserve
from linserve.cli import main
from tests.support.handmade import AGE, AREA, CITY, as_objects, every_kind, make_model, random_cells
from tests.support.tables import limited

MODEL = every_kind()
ROWS = as_objects(MODEL.card.inputs, random_cells(MODEL.card.inputs, 40, seed=1))
FRAME = pl.DataFrame(ROWS)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = linserve.Store("store")
    store.save(MODEL, name="houses")
    store.save(make_model([AREA, CITY], classes=["=no", "yes"]), name="sold")
    store.save(make_model([AGE], classes=[False, True]), name="flag")

    def invoke(*arguments, text=None, command="predict"):
        with limited(BLOCK_BYTES=500, MEMORY_BYTES=1000):
            return CliRunner().invoke(main, [command, *arguments, "--store", "store"], text, catch_exceptions=False)

    return invoke


def rows_of(result):
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_json", "write_ndjson"])
@pytest.mark.parametrize(
    ("name", "read"), [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet), ("out.jsonl", pl.read_ndjson)]
)
def test_every_row_comes_back_in_order_with_its_prediction(run, write, name, read):
    getattr(FRAME, write)("in")
    assert run("houses", "in", "-o", name).exit_code == 0
    scored = read(name)
    assert scored.columns == [*FRAME.columns, "prediction"]
    assert scored["city"].equals(FRAME["city"])
    np.testing.assert_allclose(scored["prediction"], MODEL.predict(ROWS), rtol=1e-12)


def test_cells_stay_as_typed_and_none_becomes_a_formula(run):
    text = "=name;area;city;zip\n@x;-1,50;nice;007\n-2+3;2;Lyon;\n"
    first, second = rows_of(run("sold", "--threshold", "1", text=text))
    assert list(first) == ["'=name", "area", "city", "zip", "prediction", "probability_=no", "probability_yes"]
    assert list(first.values())[:5] == ["'@x", "-1,50", "nice", "007", "'=no"]
    assert second["'=name"] == "'-2+3"


def test_intervals_and_explanations(run):
    for row in rows_of(run("houses", "--interval", "0.9", "--explain", text=FRAME.write_csv())):
        assert float(row["low"]) < float(row["prediction"]) < float(row["high"])
        parts = [float(value) for name, value in row.items() if name.startswith(("baseline", "contribution_"))]
        assert sum(parts) == pytest.approx(float(row["prediction"]))


def test_reasons_are_those_of_python(run):
    rows = rows_of(run("houses", "--reasons", "2", text=FRAME.write_csv()))
    for row, (_, second) in zip(rows, MODEL.reasons(ROWS, 2), strict=True):
        assert row["reason_2"] == second.input
        assert (row["reason_2_value"] == "") == (second.value is None)
        assert float(row["reason_2_contribution"]) == pytest.approx(second.contribution)
    assert rows_of(run("flag", "--reasons", "3", text="age\n4\n"))[0]["reason_1_value"] == "4"


def test_json_is_the_http_reply(run):
    reply = json.loads(run("sold", "--json", "--unknown", "average", text="area,city\n1,Rome\n").stdout)
    assert (reply["model"], reply["version"], reply["classes"]) == ("sold", 1, ["=no", "yes"])
    assert [warning["column"] for warning in reply["warnings"]] == ["city"]


def spoiled():
    lines = FRAME.write_csv().splitlines()
    cells = lines[30].split(",")
    lines[30] = ",".join([cells[0], "-1", *cells[2:]])
    lines[31] = lines[31].rpartition(",")[0]
    lines[32] = "big," + lines[32].partition(",")[2]
    return lines


@pytest.mark.parametrize(("line", "words"), [(31, "above 0"), (32, "6 cells"), (33, "'big'")])
def test_a_bad_row_stops_it_and_nothing_is_written(run, tmp_path, line, words):
    lines = FRAME.write_csv().splitlines()
    lines[line - 1] = spoiled()[line - 1]
    (tmp_path / "out.csv").write_text("old")
    for output in ([], ["-o", "out.csv"], ["-o", "new.parquet"], ["--json"]):
        result = run("houses", *output, text="\n".join(lines))
        assert (result.exit_code, result.stdout) == (2, "")
        assert f"line {line}" in result.stderr
        assert words in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"store", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "old"


def test_an_error_column_keeps_bad_rows_in_place(run):
    result = run("houses", "--error-column", "why", text="\n".join(spoiled()))
    rows = rows_of(result)
    assert [index for index, row in enumerate(rows) if row["why"] and not row["prediction"]] == [29, 30, 31]
    sound = [float(row["prediction"]) for row in rows if not row["why"]]
    np.testing.assert_allclose(sound, np.delete(MODEL.predict(ROWS), [29, 30, 31]), rtol=1e-12)
    assert "3 of 40 rows" in result.stderr


def test_a_table_of_only_bad_rows_or_none_keeps_its_columns(run):
    assert rows_of(run("flag", "--error-column", "why", text="age\nold\n"))[0]["prediction"] == ""
    assert run("flag", text="age\n").stdout == "age,prediction,probability_false,probability_true\n"


def test_a_nested_value_spoils_only_its_own_row(run):
    rows = rows_of(run("flag", "--error-column", "why", text='[{"age": 1}, {"age": [1]}]'))
    assert rows[0]["probability_true"] == rows_of(run("flag", text="age\n1\n"))[0]["probability_true"]
    assert "list" in rows[1]["why"]


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet"])
def test_names_that_look_like_patterns_are_only_names(run, write, output):
    getattr(pl.DataFrame({"*": ["=a", "b", "b", "=a"], "^x$": [1, 2, 4, 3], "y": [1, 3, 2, 7]}), write)("in")
    assert run("in", "--target=y", "--name=m", command="train").exit_code == 0
    assert run("m", "in", "-o", "out", "--format", output, "--explain", "--error-column", "^.*$").exit_code == 0
    scored = getattr(pl, "read_" + output.replace("jsonl", "ndjson"))("out")
    assert (scored.columns[:4], scored.height) == (["*", "^x$", "y", "prediction"], 4)


def test_an_earlier_prediction_column_is_kept(run):
    row = rows_of(run("sold", text="area,city,prediction\n1,Nice,old\n"))[0]
    assert row["prediction"] == "old"
    assert row["prediction_2"]


def test_several_files_make_one_table_and_gz_compresses(run, tmp_path):
    (tmp_path / "a.csv").write_text("area,city\n1,Nice\n")
    pl.DataFrame({"CITY": ["Lyon"], "tags": [["x"]], "area": [2.5]}).write_parquet("b.parquet")
    assert run("sold", "a.csv", "b.parquet", "-o", "out.tsv.gz").exit_code == 0
    lines = gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode().splitlines()
    cells = [row[:3] for row in csv.reader(lines, delimiter="\t")]
    assert cells == [["area", "city", "tags"], ["1", "Nice", ""], ["2.5", "Lyon", '["x"]']]


def test_one_row_of_the_training_files_kind_just_works(run):
    days = [date(2024, 1, 1) + timedelta(3 * i) for i in range(20)]
    lines = [
        f"{day:%d/%m/%Y};{i % 7},25;{i * 3 + 2 * (i % 7) + 0.5:.2f}".replace(".", ",") for i, day in enumerate(days)
    ]
    text = "\n".join(["sold;x;y", *lines, "01/01/2024;-200;1"])
    assert run("-", "--target=y", "--name=m", "--missing-values=-200", text=text, command="train").exit_code == 0
    assert float(rows_of(run("m", text="sold;x\n01/02/2024;1,125\n"))[0]["prediction"]) == pytest.approx(33.25)
    # The marker is a gap, which counts as the mean x of 3.1.
    assert float(rows_of(run("m", text="sold;x\n01/02/2024;-200\n"))[0]["prediction"]) == pytest.approx(37.2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["-o", "out.xlsx"],
        ["-o", "absent/out.csv"],
        ["-o", "store"],
        ["--interval", "0.9"],
        ["--error-column", "city"],
        ["--json", "--format", "csv"],
        ["absent.csv"],
    ],
)
def test_options_that_cannot_work_are_refused(run, arguments):
    result = run("sold", *arguments, text="area,city\n1,Nice\n")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: ")
