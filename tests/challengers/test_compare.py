"""Two versions on the same rows, and the rows that must not count."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import linserve
from linserve.cli import main
from linserve.errors import Invalid
from linserve.training.comparison import row_hashes
from linserve.training.comparison.overlap import _paired_off
from tests.feedback.support import sales, serve, trained

FRESH = sales(500, seed=9)


def codes(result):
    return [note.code for note in result.notes]


def test_the_figures_are_those_of_evaluate_and_the_interval_is_a_paired_one(tmp_path):
    a, b = trained(tmp_path), trained(tmp_path, seed=1, algorithm="gamma")
    result = linserve.compare("houses@1", "houses@2", FRESH, store=tmp_path, metric="mae")
    assert (result.rows, result.trained_rows, result.notes) == (500, 0, [])
    for row in result.metrics:
        assert [row.a, row.b] == approx([linserve.evaluate(model, FRESH)[row.metric] for model in (a, b)])
    errors = [np.abs(model.predict(FRESH) - FRESH["price"].to_numpy()) for model in (a, b)]
    low, high = stats.ttest_rel(errors[1], errors[0]).confidence_interval()
    assert [result.low, result.high] == approx([low, high], abs=0.12 * (high - low))
    swapped = linserve.compare(b, a, FRESH, metric="mae")
    assert [swapped.difference, swapped.low, swapped.high] == approx([-result.difference, -result.high, -result.low])
    same = linserve.compare(a, a, FRESH)
    assert (same.metric, same.difference, same.low, same.high, same.better) == ("rmse", 0, 0, 0, None)


def test_the_interval_of_a_difference_in_rmse_covers_the_truth():
    a, b = (linserve.train(sales(60), target="price", features=f) for f in (["area", "city"], ["area"]))
    many = sales(100_000, seed=1)
    truth = linserve.evaluate(b, many)["rmse"] - linserve.evaluate(a, many)["rmse"]
    results = [linserve.compare(a, b, many[start : start + 150]) for start in range(0, 15_000, 150)]
    assert sum(each.low <= truth <= each.high for each in results) >= 90
    assert {each.better for each in results} == {"a"}


@pytest.mark.parametrize(
    ("target", "first", "second", "metric"),
    [
        ("sold", {}, {"alpha": 1}, "log_loss"),
        ("band", {}, {"features": ["area"]}, "log_loss"),
        ("sold", {}, {"algorithm": "linear"}, "rmse"),
        ("visits", {}, {"algorithm": "poisson"}, "rmse"),
        ("price", {}, {"target": "log(price)"}, "rmse"),
        ("price", {}, {"curves": True}, "rmse"),
        ("price", {"algorithm": "quantile"}, {"algorithm": "quantile", "features": ["area"]}, "pinball"),
        ("price", {"algorithm": "quantile"}, {"algorithm": "quantile", "quantile": 0.9}, "rmse"),
    ],
)
def test_any_two_families_compare_and_know_their_rows(tmp_path, target, first, second, metric):
    a, b = (trained(tmp_path, **{"target": target} | options) for options in (first, second))
    mixed = pl.concat([sales(600), FRESH]).sample(fraction=1, shuffle=True, seed=0)
    result, alone = linserve.compare(a, b, mixed), linserve.compare(a, b, FRESH)
    assert result.metric == metric
    assert result.low < result.difference < result.high
    assert alone.trained_rows == 0
    assert (result.rows, result.a, result.b) == approx((500, alone.a, alone.b), rel=0.05)


def noise(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 60))
    return pl.DataFrame(X).with_columns(y=X[:, 0] + random.normal(size=rows))


def test_an_overfitted_version_does_not_win_on_its_own_rows(tmp_path):
    table, path = noise(150, 0), tmp_path / "rows.csv"
    linserve.train(noise(300, 1), target="y", features=["column_0"], name="m", store=tmp_path)
    linserve.train(table, target="y", name="m", store=tmp_path)
    table.reverse().write_csv(path, float_precision=13)
    assert linserve.compare("m@1", "m@2", path, store=tmp_path, trained_rows="keep").better == "b"
    result = linserve.compare("m@1", "m@2", path, store=tmp_path)
    assert result.difference > 0
    assert (result.trained_rows, result.rows, result.held_out_rows) == (150, 30, 30)
    assert result.b == approx(linserve.Store(tmp_path).card("m@2").metrics.test["rmse"])
    linserve.train(table, target="y", name="m", store=tmp_path, test_size=0)
    with pytest.raises(Invalid, match="trained_rows to keep"):
        linserve.compare("m@1", "m@3", path, store=tmp_path)


@pytest.mark.parametrize("kind", ["stored", "appended", "bounded", "unhashed"])
def test_no_row_of_a_large_table_is_taken_for_fresh(tmp_path, monkeypatch, kind):
    if kind == "bounded":
        monkeypatch.setattr(row_hashes, "MOST_HASHES", 2500)
    table, options = sales(5000, seed=3), {"target": "price", "features": ["area", "city"], "store": tmp_path}
    if kind == "appended":
        linserve.train(table.filter(pl.col("city") != "Lyon"), **options)
        model = linserve.train(table.filter(city="Lyon"), append=True, store=tmp_path)
    else:
        model = linserve.train(table, **options)
    model = replace(model, row_hashes=None) if kind == "unhashed" else model
    rival = trained(tmp_path, seed=4)
    assert linserve.compare(rival, model, FRESH).rows == 500
    # An error of 1,000 in the fresh rows shows in the mean how many of the compared rows they are.
    mixed = pl.concat([table, FRESH.with_columns(pl.col("price") + 1000)])
    result = linserve.compare(rival, model, mixed, metric="mae")
    if kind == "unhashed":
        assert result.rows == result.held_out_rows == model.sample.held_out.sum()
    else:
        assert result.b == approx(1000, abs=3)
        assert result.rows == (approx(250, abs=50) if kind == "bounded" else 500)


def test_fresh_rows_that_equal_training_rows_by_chance_are_kept(tmp_path):
    a, b = (trained(tmp_path, "sold", features=["city"], alpha=alpha) for alpha in (0.001, 1))
    result = linserve.compare(a, b, FRESH)
    assert (result.rows, set(codes(result))) == (500, {"trained_rows_unknown"})
    both = linserve.compare(a, b, pl.concat([sales(600), FRESH]))
    assert (both.rows, both.a, both.b) == approx((500, result.a, result.b))


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_each_known_row_pairs_off_with_one_equal_row(rows, known):
    hashes, ranked = np.array(rows, np.uint64), np.sort(np.array(known, np.uint64))
    places = _paired_off(hashes, ranked)
    found = places[places >= 0]
    assert ranked[found].tolist() == hashes[places >= 0].tolist()
    assert len(set(found.tolist())) == len(found) == sum(min(rows.count(k), known.count(k)) for k in range(6))


def test_rows_that_one_version_cannot_measure_are_left_out_for_both(tmp_path):
    a, b = trained(tmp_path, "visits"), trained(tmp_path, "visits", algorithm="poisson")
    table = FRESH.with_columns(visits=pl.when(pl.int_range(500) < 7).then(-1).otherwise("visits"))
    result = linserve.compare(a, b, table)
    assert (result.rows, codes(result)) == (493, ["rows_not_measured", "rows_of_one_version"])
    with pytest.raises(Invalid, match="different columns"):
        linserve.compare(a, trained(tmp_path), FRESH)
    with pytest.raises(Invalid, match="metric cannot be 'auc'"):
        linserve.compare(a, b, FRESH, metric="auc")


def test_traffic_is_replayed_without_the_rows_that_were_learned_from(tmp_path):
    def run(*words):
        done = CliRunner().invoke(main, [*words, "--store", str(tmp_path)])
        assert done.exit_code == 0, done.output
        return done.stdout

    first, traffic = trained(tmp_path), linserve.Traffic("houses", tmp_path)
    traffic.record()
    with pytest.raises(Invalid, match="no labelled traffic"):
        linserve.compare("houses", "houses", store=tmp_path)
    shifted = sales(900, seed=1, shift=40)
    serve(traffic, first, shifted[:600], range(600), days_ago=5)
    serve(traffic, first, shifted[600:], range(600, 900))
    traffic.feedback(ids=range(600), actuals=shifted["price"][:600])
    run("train", "--like", "houses", "--from-feedback", "--promote", "never")
    at_once = json.loads(run("compare", "houses", "houses@2", "--json"))
    assert (at_once["better"], at_once["rows"], at_once["held_out_rows"]) == ("b", 120, 120)

    # A corrected outcome is no new row, while an old record whose outcome comes late is one.
    traffic.feedback(ids=range(900), actuals=shifted["price"] + 0.5)
    later = linserve.compare("houses", "houses@2", store=tmp_path)
    assert (later.better, later.rows, later.trained_rows) == ("b", 300, 600)
    assert linserve.compare("houses", "houses@2", store=tmp_path, days=1).trained_rows == 0
    assert run("compare", "houses", "houses@2").startswith("houses@2 is better, by rmse on 300 rows.")


def test_a_few_chance_matches_with_a_sample_do_not_condemn_a_large_table():
    table = sales(5000, seed=3)
    model = linserve.train(table, target="price", features=["area", "city"])
    repeated = table[model.sample.row[:5].tolist()]
    assert linserve.compare(model, model, pl.concat([sales(20_000, seed=4), repeated])).rows == 20_000
