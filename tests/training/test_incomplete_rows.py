"""A model scores the table that it was trained on, and keeps the incomplete rows that tell it something."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import linserve
from linserve.interop.sklearn_export import to_sklearn
from tests.support.problems import by_term, figures, mixed_table, note_codes, with_gaps


def incomplete(seed=0, rows=300):
    """Arles is only in an incomplete row and Brest only in an unlabelled one, and both sort before the baseline."""
    frame = with_gaps(mixed_table(seed, rows), ["a", "kind"], 0.03, seed)
    frame.loc[0, ["city", "a"]] = "Arles", np.nan
    frame.loc[1, ["city", "b", "y", "won", "grade"]] = "Brest", np.nan, np.nan, np.nan, np.nan
    return frame


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "features": "a,b,c,city,kind"},
        {"target": "y", "features": "a*city,log(b),city*kind", "weights": "w"},
        {"target": "y", "features": "a:kind,b^2", "intercept": 0, "missing": "drop"},
        {"target": "y", "features": "a,b,city,kind", "algorithm": "ridge", "alpha": 0.1, "scale": "minmax"},
        {"target": "y", "features": "a", "algorithm": "deming"},
        {"target": "won", "features": "a,b,city,kind"},
        {"target": "grade", "features": "a,b,city,kind"},
    ],
    ids=str,
)
def test_dropped_rows_change_no_coefficient_and_can_be_scored(options, tmp_path):
    frame = incomplete()
    linserve.train(frame, store=tmp_path, **options)
    model = linserve.Store(tmp_path).load("default")
    complete = linserve.train(frame.dropna(subset=[*model.reader.names, "y"]), **options)
    assert by_term(model) == approx(by_term(complete))
    assert figures(model, "std_error") == approx(figures(complete, "std_error"), nan_ok=True)
    assert model.card.metrics.train == approx(complete.card.metrics.train)
    predicted = model.predict(frame)
    assert to_sklearn(model).predict(frame[model.reader.names]).tolist() == approx(predicted.tolist())
    if model.parameters.interval_model:
        assert model.interval(frame.dropna()) == approx(complete.interval(frame.dropna()))
        assert model.interval(frame).mean(axis=1) == approx(predicted)


def test_an_input_that_had_no_gaps_still_refuses_them():
    model = linserve.train(incomplete(), target="y", features="a,c")
    with pytest.raises(linserve.LinserveError, match="'c' is missing"):
        model.predict([{"a": 50, "c": None}])


@pytest.mark.filterwarnings("ignore:.*has not seen")
def test_a_level_of_dropped_rows_is_like_an_unseen_one_and_a_gap_explains_nothing():
    frame = incomplete()
    model = linserve.train(frame, target="y", features="a,city*kind,b")
    rows = [{"a": 40, "b": 1, "kind": "house", "city": city} for city in ("Arles", "Brest", "Nowhere")]
    intervals = model.interval(rows, unknown="average")
    assert intervals[:2] == approx(intervals[[2, 2]])
    assert model.explain([rows[0] | {"a": None}]).contributions["a"] == approx([0], abs=1e-12)


@pytest.mark.parametrize("gaps", [["x"], ["shop"], ["x", "twin", "shop"]], ids=str)
def test_an_interval_allows_for_what_a_gap_hides(gaps):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "shop": rng.choice(list("pqrstu"), 3000)})
    frame["twin"] = frame.x + rng.normal(0, 0.5, 3000)
    frame["y"] = 3 * (frame.x + frame.twin) + frame.shop.map(ord) + rng.normal(size=3000)
    model = linserve.train(with_gaps(frame, gaps, 0.01), target="y", missing="drop")
    low, high = model.interval(frame.assign(**dict.fromkeys(gaps, np.nan)), 0.9).T
    assert frame.y.between(low, high).mean() == approx(0.9, abs=0.025)


def test_the_sample_for_drift_has_the_gaps_of_the_table():
    frame = incomplete()
    sample = linserve.train(frame, target="y", features="a,city").sample
    assert sample.columns["a"] == approx(frame.a[frame.y.notna()].to_numpy(), nan_ok=True)
    assert not np.isnan(sample.columns["a"][sample.held_out]).any()


def test_a_dropped_row_may_hold_what_the_model_cannot_score():
    frame = incomplete()
    frame.loc[0, "grade"], frame.loc[2, ["a", "b"]] = "top", (np.nan, -1)
    model = linserve.train(frame, target="grade", features="a,log(b)", missing="drop")
    assert model.card.classes == ["high", "low", "mid"]
    assert np.isfinite(model.sample.scores).all()


def test_an_append_drops_incomplete_rows_and_accepts_their_gaps(tmp_path):
    parts, options = [mixed_table(1), incomplete(2), mixed_table(3)], {"target": "y", "features": "a,b,city,kind"}
    linserve.train(parts[0], store=tmp_path, **options)
    for part in parts[1:]:
        model = linserve.train(part, append=True, store=tmp_path)
    everything = pd.concat(parts)
    whole = linserve.train(everything, missing="drop", **options)
    assert (model.card.live, model.card.inputs) == (True, whole.card.inputs)
    assert model.interval(everything) == approx(whole.interval(everything))


@pytest.mark.parametrize(
    "options", [{"target": "y"}, {"target": "won"}, {"target": "y", "algorithm": "ridge"}], ids=str
)
@pytest.mark.parametrize(("share", "live"), [(0.004, True), (0.06, False)])
def test_a_retrain_that_refuses_gaps_is_held_back_only_if_they_were_common(options, share, live, tmp_path):
    options |= {"features": "a,b,kind", "missing": "drop", "store": tmp_path}
    first = mixed_table(0, 500)
    first.loc[first.index < 500 * share, ["a", "kind"]] = np.nan
    linserve.train(first, **options)
    model = linserve.train(mixed_table(1, 500), **options)
    assert model.card.live == live
    assert any("no longer accepts a missing value" in note.message for note in model.card.notes)


@pytest.mark.parametrize("target", ["y", "won", "grade"])
def test_auto_imputes_when_the_incomplete_rows_differ_in_the_target(target):
    frame = mixed_table(0, 800)
    telling = frame.index.isin(frame.sort_values(target, kind="stable").index[:60])
    frame = with_gaps(frame.assign(b=frame.b.mask(telling)), ["a"], 0.02)
    model = linserve.train(frame, target=target, features="a,b")
    assert model.card.rows.used == 800
    assert f"because '{target}' differs" in model.card.notes[0].message
    assert linserve.train(frame, target=target, features="a,b", missing="drop").card.rows.used < 740


def test_gaps_that_tell_in_opposite_directions_do_not_cancel():
    frame = mixed_table(0, 800).sort_values("y", ignore_index=True)
    frame.loc[:29, "a"], frame.loc[770:, "b"] = np.nan, np.nan
    assert linserve.train(frame, target="y", features="a,b").card.rows.used == 800


def test_random_gaps_keep_the_complete_case_fit_even_with_a_skewed_target():
    dropped = 0
    for seed in range(30):
        frame = with_gaps(mixed_table(seed).assign(y=lambda f: np.exp(f.y)), ["a", "b"], 0.03, seed)
        model = linserve.train(frame, target="y", features="a,b", test_size=0)
        if "rows_dropped" in note_codes(model):
            dropped, last = dropped + 1, (model, frame)
    assert dropped >= 29
    assert figures(last[0]) == approx(smf.ols("y ~ a + b", last[1]).fit().params.to_numpy())
