"""Prediction intervals of the regressions that have no exact ones."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.families import Gaussian
from linserve.model.conformal import calibrate
from linserve.store.format.oldest import oldest_format

ACCURACY = Path(__file__).resolve().parents[4] / "shared/accuracy"


def funnel(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, rows)
    return pd.DataFrame({"x": x, "y": 3 * x * rng.gamma(8, 1 / 8, rows)})


def covered(model, frame, level=0.9):
    low, high = model.interval(frame, level, unknown="average").T
    y = frame[model.card.target].to_numpy()
    return (low <= y) & (y <= high)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "ridge"},
        {"algorithm": "lasso", "test_size": 0},
        {"algorithm": "deming"},
        {"algorithm": "quantile", "quantile": 0.9},
        {"algorithm": "huber"},
        {"algorithm": "poisson"},
        {"algorithm": "gamma"},
        {"algorithm": "ridge", "target": "log(y)"},
        {"curves": True},
    ],
    ids=str,
)
def test_they_cover_at_any_level_and_where_errors_are_small_or_large(options, tmp_path):
    linserve.train(funnel(12_000), store=tmp_path, **{"target": "y"} | options)
    model, fresh = linserve.Store(tmp_path).load("default"), funnel(20_000, seed=1)
    for level, margin in ((0.5, 0.035), (0.9, 0.02), (0.99, 0.008)):
        assert covered(model, fresh, level).mean() == approx(level, abs=margin)
    for part in (fresh[fresh.x < 4], fresh[fresh.x > 7]):
        assert covered(model, part).mean() == approx(0.9, abs=0.05)


@pytest.mark.parametrize("algorithm", ["ridge", "quantile"])
def test_a_small_table_with_no_test_rows_covers_on_average(algorithm):
    def drawn(rows, seed):
        cells = np.random.default_rng(seed).normal(size=(rows, 7))
        return pd.DataFrame(cells[:, 1:], columns=list("abcdef")).assign(y=cells.sum(axis=1))

    fresh = drawn(1000, 99)
    models = [linserve.train(drawn(30, seed), target="y", algorithm=algorithm) for seed in range(30)]
    assert 0.86 < np.mean([covered(model, fresh) for model in models]) < 0.96


def test_a_wide_fit_is_calibrated_on_unseen_rows_or_has_no_intervals():
    cells = np.random.default_rng(0).normal(size=(3000, 301))
    frame = pd.DataFrame(cells[:, 1:]).add_prefix("x").assign(y=cells[:, :4].sum(axis=1))
    options = {"target": "y", "algorithm": "ridge", "alpha": 1e-3}
    assert covered(linserve.train(frame[:250], **options), frame[250:]).mean() > 0.75
    with pytest.raises(linserve.LinserveError, match="test rows"):
        linserve.train(frame[:250], test_size=0, **options).interval(frame[:1])


def test_they_follow_the_stored_fit_when_a_held_out_row_bends_it():
    frame = funnel(12_000)
    sample = linserve.train(frame, target="y").sample
    frame.loc[sample.row[sample.held_out][0], "x"] = 400
    assert covered(linserve.train(frame, target="y", algorithm="ridge"), funnel(5000, 1)).mean() == approx(
        0.9, abs=0.03
    )


def test_test_data_calibrates_them():
    noisier = [rows.assign(y=3 * rows.x + 3 * (rows.y - 3 * rows.x)) for rows in (funnel(1500, 1), funnel(5000, 2))]
    model = linserve.train(funnel(1000), target="y", algorithm="ridge", test_data=noisier[0])
    assert covered(model, noisier[1]).mean() == approx(0.9, abs=0.03)


def test_a_small_append_keeps_them_and_the_old_format(tmp_path):
    linserve.train(funnel(3000), target="y", algorithm="ridge", store=tmp_path)
    model = linserve.train(funnel(10, 1), append=True, store=tmp_path)
    assert covered(model, funnel(5000, 2)).mean() == approx(0.9, abs=0.03)
    assert oldest_format(model) == 1


def test_they_stay_in_the_familys_range():
    frame = funnel(4000)
    counts = frame.assign(y=np.random.default_rng(0).poisson(frame.x / 5))
    model = linserve.train(counts, target="y", algorithm="poisson")
    assert model.interval(frame, 0.999)[:, 0].min() == 0
    assert covered(model, counts).mean() > 0.88
    assert linserve.train(frame, target="y", algorithm="gamma").interval(frame, 1 - 1e-9).min() > 0


@pytest.mark.parametrize("rows", [3, 4, 10, 100, 50_000])
def test_a_higher_level_gives_a_wider_finite_interval_from_few_numbers(rows):
    rng = np.random.default_rng(rows)
    pairs = np.array([rng.integers(5, size=rows), rng.standard_cauchy(rows)])
    intervals, scores = calibrate(pairs, pairs), np.linspace(-5, 10, 9)[:, None]
    ends = np.array([intervals.at(Gaussian(), scores, level) for level in (1e-9, 0.3, 0.9, 0.999, 1 - 1e-15)])
    assert np.isfinite(ends).all()
    assert (np.diff(np.concatenate([ends[::-1, :, 0], ends[:, :, 1]]), axis=0) >= 0).all()
    assert len(intervals.quantiles) <= 202


@pytest.mark.external
@pytest.mark.filterwarnings("ignore:.*average effect")
@pytest.mark.parametrize("name", ["diamonds", "ames", "deliveries", "computers", "wage"])
@pytest.mark.parametrize("kind", ["ridge", "log ridge", "quantile", "huber", "gamma", "curves"])
def test_they_cover_on_real_tables(name, kind):
    target = next(each["target"] for each in json.loads((ACCURACY / "tables.json").read_text()) if each["name"] == name)
    options = {"curves": True} if kind == "curves" else {"algorithm": kind.split()[-1]}
    written = f"log({target})" if kind.startswith("log") else target
    model = linserve.train(ACCURACY / f"data/{name}.train.csv.gz", target=written, **options)
    path = ACCURACY / f"data/{name}.test.csv.gz"
    low, high = model.interval(path, 0.9, unknown="average").T
    y = pd.read_csv(path)[target]
    assert 0.87 <= ((low <= y) & (y <= high)).mean() <= 0.93


def test_intervals_do_not_depend_on_when_they_are_first_asked_for():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 3)), random.normal(size=300)
    rows = X[:5].copy()
    expected = linserve.train(X=X, y=y, algorithm="ridge", alpha=0.1).interval(rows)
    model, other = (linserve.train(X=X, y=y, algorithm="ridge", alpha=0.1) for _ in range(2))
    X[:], y[:] = 0, 0
    assert np.array_equal(model.interval(rows), expected)
    assert len(pickle.dumps(other.parameters)) == len(pickle.dumps(model.parameters))
