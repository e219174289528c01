"""`linserve train` and `linserve evaluate`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import linserve
from linserve.cli import main
from linserve.cli.display import print_notes
from linserve.cli.display.metrics import print_metrics
from linserve.model.card import Metrics
from linserve.terms.notes import Note
from tests.support.problems import EXAMPLES, mixed_table

HOUSES = str(EXAMPLES / "data" / "houses.csv")


@pytest.fixture
def run(tmp_path):
    return lambda *words: CliRunner().invoke(
        main, [*map(str, words), f"--store={tmp_path}/store"], catch_exceptions=False
    )


def test_the_command_and_python_give_the_same_card(run):
    card = json.loads(
        run("train", HOUSES, "--target=price", "--features=area,area^2", "--features=rooms", "--json").stdout
    )
    expected = linserve.train(HOUSES, target="price", features=["area", "area^2", "rooms"]).card.to_dict()
    assert (card["version"], card["live"]) == (1, True)
    for field in ("inputs", "coefficients", "metrics", "options", "rows"):
        assert card[field] == expected[field]


def test_the_summary_shows_statistics_and_both_costs_with_their_difference(run):
    result = run("train", HOUSES, "--target=price", "--test-size=0.3")
    lines = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}
    assert lines["term"][:5] == ["estimate", "std", "error", "t", "p-value"]
    assert float(lines["area"][0]) == approx(0.656405)
    train, test, low, high, baseline, difference = (float(w.replace(",", "")) for w in lines["cost"] if w != "to")
    assert low < test < min(high, baseline)
    assert difference == approx(test - train, abs=1e-3)


def test_a_long_table_keeps_its_largest_effects_whatever_their_units(run, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 60))).add_prefix("x")
    table["y"] = table.to_numpy() @ np.arange(60) + rng.normal(size=200)
    table.assign(x59=table.x59 * 1e6, x1=table.x1 / 1e6).to_csv(tmp_path / "t.csv", index=False)

    def terms(result):
        return [line.split()[0] for line in result.stdout.splitlines() if line.startswith("x")]

    trained = run("train", tmp_path / "t.csv", "--target=y")
    assert terms(trained)[0] in ("x59", "x58", "x57", "x56", "x55", "x54")
    assert (len(terms(trained)), "x59" in terms(trained), "x1" in terms(trained)) == (20, True, False)
    assert "linserve show default@1 --all" in trained.stdout
    assert terms(run("show", "default@1", "--all")) == list(table)[:60]


def test_the_printed_estimates_give_the_answer_when_their_terms_cancel(run, tmp_path):
    year = np.arange(2000, 2024)
    table = pd.DataFrame({"year": year, "y": 50 + (year - 2010) ** 3 / 77 + np.sin(year)})
    table.to_csv(tmp_path / "t.csv", index=False)
    printed = run("train", tmp_path / "t.csv", "--target=y", "--features=year,year^2,year^3").stdout
    lines = [line.split() for line in printed.splitlines() if line.startswith(("(intercept)", "year"))]
    by_hand = np.polyval([float(line[1].replace(",", "")) for line in reversed(lines)], year)
    assert by_hand == approx(linserve.Store(tmp_path / "store").load("default").predict(table), abs=1e-3)


def test_a_metric_without_a_value_is_left_out_and_an_unknown_one_is_kept(capsys):
    metrics = Metrics({"novel": 2.0, "aic": None, "f_statistic": np.inf, "r2": 0.5})
    print_metrics(linserve.train(HOUSES, target="price").card, metrics, ("train", "test"), None)
    lines = capsys.readouterr().out.splitlines()
    assert [" ".join(line.split()) for line in lines] == ["metric train", "r2 0.5", "novel 2", "Higher is better: r2."]


def test_notes_of_one_kind_share_a_line(capsys):
    alike = [Note("left_out", f"'{name}' is constant.", name) for name in "abc"]
    long = [Note("redundant", f"Term {n} is redundant, {'very ' * 40}much so.", f"x{n}") for n in range(24)]
    print_notes([*alike, *long, Note("left_out", "'d' is empty.", "d")])
    first, second = capsys.readouterr().err.splitlines()
    assert first == "Note: 'a' is constant. The same goes for 'b', 'c'. 'd' is empty."
    assert second.startswith("Note: Term 0 is redundant")
    assert "There are 23 more of this kind, about 'x1', 'x2'" in second


def test_brief_still_says_why_a_version_is_held_back(run):
    run("train", HOUSES, "--target=price", "--features=area")
    held = run("train", HOUSES, "--target=price", "--brief")
    assert held.stdout == "default@2 (not live): linear model of price, train r2 0.759\n"
    assert "is stored but not live" in held.stderr


def test_bad_input_exits_2_with_one_message_and_stores_nothing(run, tmp_path):
    result = run("train", HOUSES, "--target=prize")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == "Error: The table has no column 'prize' (target). Did you mean 'price'?\n"
    assert not (tmp_path / "store").exists()


def test_a_version_that_is_held_back_exits_3_unless_that_was_asked_for(run):
    assert run("train", HOUSES, "--target=price", "--features=area").exit_code == 0
    held = run("train", HOUSES, "--target=price")
    assert held.exit_code == 3
    assert "promote" in held.stderr
    assert run("train", HOUSES, "--target=price", "--promote=never").exit_code == 0


def test_log_every_prints_a_line_for_each_entry(run):
    result = run("train", HOUSES, "--target=price", "--solver=gradient", "--epochs=30", "--log-every=10", "--json")
    assert [line.split(":")[0] for line in result.stderr.splitlines()[:3]] == ["epoch 10", "epoch 20", "epoch 30"]
    assert len(json.loads(result.stdout)["loss_history"]) == 3


def test_a_column_name_cannot_drive_the_terminal(run, tmp_path):
    mixed_table(0)[["a", "y"]].rename(columns={"a": "a\x07\x9bb"}).to_csv(tmp_path / "t.csv", index=False)
    assert "a\\x07\\x9bb" in run("train", tmp_path / "t.csv", "--target=y").stdout


def test_evaluate_measures_a_stored_model(run):
    card = json.loads(run("train", EXAMPLES / "churn.toml", "--json").stdout)
    data = EXAMPLES / "data" / "churn.csv"
    evaluation = json.loads(run("evaluate", "churn", data, "--json").stdout)
    assert evaluation["metrics"]["cost"] == approx(card["metrics"]["train"]["cost"])
    assert "actual \\ predicted" in run("evaluate", "churn@1", data).stdout


def test_flags_override_a_recipe_whose_paths_are_its_own(run, tmp_path):
    folder = tmp_path / "odd [name]"
    folder.mkdir()
    for part in (1, 2):
        mixed_table(part).to_csv(folder / f"part{part}.csv", index=False)
    (folder / "r.toml").write_text('data = "part*.csv"\nname = "a"\ntarget = "y"\nfeatures = ["a"]\n')
    card = json.loads(run("train", folder / "r.toml", "--name=b", "--json").stdout)
    assert (card["name"], card["rows"]["used"]) == ("b", 600)


@pytest.mark.parametrize(
    ("text", "words"),
    [("target = ", "not valid TOML"), ('target = "y"', "needs data"), ('data = "x.csv"\ntaget = "y"', "'target'")],
)
def test_a_bad_recipe_is_refused(run, tmp_path, text, words):
    (tmp_path / "r.toml").write_text(text)
    result = run("train", tmp_path / "r.toml")
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.slow
def test_the_offline_script_trains_every_recipe_that_the_store_lacks(tmp_path):
    command = [sys.executable, EXAMPLES / "train.py", "--store", tmp_path, "--if-absent", "--json"]
    cards = {card["name"]: card for card in json.loads(subprocess.check_output(command, cwd=tmp_path))}
    assert set(cards) == {path.stem for path in EXAMPLES.glob("*.toml")}
    assert [name for name, card in cards.items() if not card["converged"]] == ["line"]
    assert cards["slope"]["coefficients"][1]["estimate"] == approx(5, abs=0.05)
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == []


@pytest.mark.slow
def test_the_offline_script_prints_one_line_for_each_example(tmp_path):
    command = [sys.executable, EXAMPLES / "train.py", "--store", tmp_path]
    lines = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).splitlines()
    assert sorted(line.split("@")[0] for line in lines) == sorted(path.stem for path in EXAMPLES.glob("*.toml"))
    assert "line@1 (live): linear model of y, test r2 0.759, not converged" in lines


def test_help_imports_no_numerical_library():
    script = "import sys; from linserve.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert not {"numpy", "scipy", "polars", "flask"} & set(modules)
