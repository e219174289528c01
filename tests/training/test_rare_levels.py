"""Levels that have one row or a few."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import linserve
from linserve.tables import limits
from tests.support.problems import by_term, figures, mixed_table, note_codes


def with_singletons(target="y", rows=120, seed=0):
    """Arles would be the baseline. Without its row, 'barn' has one row too."""
    frame = mixed_table(seed, rows)[["a", "city", "kind", target]]
    frame.loc[3, "city"], frame.loc[[3, 8], "kind"], frame.loc[11, "city"] = "Arles", "barn", "Toul"
    return frame


def grouped(seed, levels=70, rows=200, effect=0.0, shuffled=True):
    rng = np.random.default_rng(seed)
    group = rng.integers(levels, size=rows) if shuffled else np.arange(rows) % levels
    x = rng.normal(size=rows)
    y = 2 * x + effect * rng.normal(size=levels)[group] + rng.normal(size=rows)
    return pd.DataFrame({"site": [f"s{each}" for each in group], "x": x, "y": y})


def left_out(model):
    return [note.column for note in model.card.notes if note.code == "column_left_out"]


def test_the_other_coefficients_are_those_of_the_fit_with_every_level():
    frame = with_singletons()
    model = linserve.train(frame, target="y")
    reference = smf.ols("y ~ C(city, Treatment('Lille')) + C(kind, Treatment('flat')) + a", frame).fit()
    for found, expected in (by_term(model), reference.params), (by_term(model, "std_error"), reference.bse):
        assert list(found) == ["(intercept)", "a", "city=Lyon", "city=Nice", "city=Paris", "kind=house"]
        kept = expected[~expected.index.str.contains("Arles|Toul|barn")]
        assert sorted(found.values()) == approx(sorted(kept))
    assert "'city=Arles', 'city=Toul', 'kind=barn'" in model.card.notes[0].message


@pytest.mark.parametrize("target", ["won", "grade"])
def test_a_singleton_leaves_a_logistic_fit_unpenalised(target):
    frame = with_singletons(target, 300)
    model = linserve.train(frame, target=target)
    assert note_codes(model) == ["singleton_levels"]
    expected = linserve.train(frame.drop([3, 8, 11]), target=target)
    assert figures(model, "p_value") == approx(figures(expected, "p_value"), nan_ok=True)


@pytest.mark.parametrize(
    "options", [{"target": "y"}, {"target": "y", "algorithm": "lasso"}, {"target": "won"}], ids=str
)
def test_nothing_that_a_caller_sees_depends_on_the_target_of_a_singleton(options):
    frame, target = with_singletons(options["target"], 300), options["target"]
    changed = frame.copy()
    changed.loc[[3, 8, 11], target] = 1 - frame[target][[3, 8, 11]]

    def seen(table):
        model = linserve.train(table, **options)
        card = model.card.to_dict() | {"created": None, "provenance": None}
        baseline, contributions = model.explain(frame)
        intervals = model.interval(frame).tolist() if model.parameters.interval_model else None
        return card, baseline, np.array([*contributions.values()]).tolist(), intervals

    assert seen(changed) == seen(frame)


@pytest.mark.filterwarnings("ignore:.*has not seen")
def test_a_singleton_scores_at_the_average_effect():
    model = linserve.train(with_singletons(), target="y")
    rows = [{"a": 50, "kind": "flat", "city": city} for city in ("Arles", "Toul", "Nowhere")]
    assert model.interval(rows[:2]) == approx(model.interval(rows[2:] * 2, unknown="average"))
    assert model.explain(rows[:2]).contributions["city"] == approx([0, 0], abs=1e-12)


@pytest.mark.parametrize(("rows", "features", "fitted"), [(49, ".", True), (50, ".", False), (120, ".,city", True)])
def test_a_small_table_or_a_named_column_fits_every_level(rows, features, fitted):
    assert ("city=Toul" in by_term(linserve.train(with_singletons(rows=rows), target="y", features=features))) == fitted


def test_the_only_gap_of_an_imputed_column_gets_no_coefficient():
    frame = mixed_table(0)[["a", "b", "kind", "won"]]
    frame.loc[:59, "a"], frame.loc[70, "b"], frame.loc[80, "kind"] = np.nan, np.nan, None
    model = linserve.train(frame, target="won")
    assert list(by_term(model)) == ["(intercept)", "a", "b", "kind=house", "a=(missing)"]
    assert "separation" not in note_codes(model)
    assert len(model.predict(frame)) == 300


def test_a_column_whose_only_other_level_is_a_singleton_gives_the_mean():
    frame = pd.DataFrame({"job": ["chief"] + ["clerk"] * 59, "y": [1e6, *range(59)]})
    assert linserve.train(frame, target="y").predict(frame[:2]) == approx([29, 29])


def test_rows_stay_in_the_fit_when_too_many_have_a_singleton():
    frame = mixed_table(0, 80)[["a", "b", "y"]]
    for k in range(60):
        frame[f"q{k}"] = np.where(frame.index == k, "odd", "usual")
    model = linserve.train(frame, target="y")
    assert by_term(model) == approx(by_term(linserve.train(frame[["a", "b", "y"]], target="y")))


def test_a_class_is_not_lost_with_the_row_of_a_singleton():
    frame = with_singletons("grade")
    frame.loc[11, "grade"] = "top"
    model = linserve.train(frame, target="grade", alpha=0.1)
    assert "top" in model.card.classes
    assert "city=Toul" not in by_term(model)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"algorithm": "ridge"}, {"missing": "impute"}], ids=str)
def test_appends_treat_singletons_as_one_training_would(options, tmp_path):
    parts = [with_singletons(), mixed_table(1, 1).assign(city="Brest"), mixed_table(2, 30), mixed_table(3, 30)]
    parts = [part[parts[0].columns].assign(w=1.5 + np.sin(part.a)) for part in parts]
    parts[0].loc[20, "a"] = parts[3].loc[5, "a"] = np.nan
    parts[2].loc[0, "city"], parts[3].loc[0, "city"] = "Arles", "Brest"
    linserve.train(parts[0], target="y", store=tmp_path, **options)
    for count in (2, 3, 4):
        model = linserve.train(parts[count - 1], append=True, promote="always", store=tmp_path)
        everything = pd.concat(parts[:count])
        whole = linserve.train(everything, target="y", **options)
        assert by_term(model) == approx(by_term(whole))
        assert model.predict(everything) == approx(whole.predict(everything))
        assert model.card.rows.used == whole.card.rows.used
    assert "city=Brest" in by_term(model)


def test_block_size_changes_no_decision(monkeypatch):
    frame = grouped(0, effect=3).assign(noise=grouped(1).site)
    whole = linserve.train(frame, target="y")
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    pieces = linserve.train(frame, target="y")
    assert (left_out(pieces), pieces.card.notes) == (["noise"], whole.card.notes)
    assert by_term(pieces) == approx(by_term(whole))


@pytest.mark.parametrize("level", ["Arles", "Metz"])
@pytest.mark.parametrize("other_levels", [["Lyon"], ["Lille", "Lyon", "Nice"]])
def test_the_level_that_separates_is_named_even_if_it_is_the_baseline(level, other_levels):
    frame = mixed_table(0)[["a", "won"]].assign(city=np.resize(other_levels, 300))
    frame.loc[frame.index[frame.won == 1][:6], "city"] = level
    (note,) = linserve.train(frame, target="won").card.notes
    assert note.column == "city"
    assert f"is '1' in every row of 'city={level}', so" in note.message


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classify", [False, True])
def test_a_sparse_category_is_left_out_unless_it_carries_signal(seed, classify):
    for effect, expected in (0, ["site"]), (5, []):
        frame = grouped(seed, 40, effect=effect)
        model = linserve.train(
            frame.assign(y=frame.y > 0) if classify else frame, target="y", alpha=0.01 if classify else None
        )
        assert left_out(model) == expected


def test_levels_that_all_but_determine_a_number_do_not_wreck_its_slope():
    frame = grouped(0)
    frame["x"] = frame.groupby("site").x.transform("first") + 1e-3 * frame.x
    frame["y"] = 5 * frame.x + np.random.default_rng(1).normal(size=200)
    model = linserve.train(frame, target="y")
    assert left_out(model) == ["site"]
    assert model.card.metrics.test["r2"] > 0.9


def test_of_several_categories_with_more_levels_than_rows_the_useful_one_stays():
    frame = grouped(0, 50, 150, effect=3, shuffled=False)
    frame = frame.assign(**{name: grouped(seed, 65, 150).site for seed, name in enumerate(["p", "q", "r"], 1)})
    model = linserve.train(frame, target="y")
    assert [column.name for column in model.card.inputs] == ["site", "x"]
    assert by_term(model) == approx(by_term(linserve.train(frame, target="y", features="site,x")))


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (grouped(0), {"features": "site,x"}),
        (grouped(0), {"categorical": "site"}),
        (grouped(0, 14, 42, shuffled=False), {}),
        (grouped(0, 8, 64, shuffled=False), {}),
        (grouped(0).drop(columns="x"), {}),
    ],
)
def test_a_category_stays_if_asked_for_or_alone_or_in_a_small_design(frame, options):
    assert not left_out(linserve.train(frame, target="y", **options))


def test_a_sparse_category_past_the_limit_on_terms_is_left_out():
    model = linserve.train(grouped(0, effect=5), target="y", max_terms=30)
    assert "past 30 terms" in model.card.notes[0].message


def test_like_keeps_a_sparse_category_that_the_earlier_version_used(tmp_path):
    linserve.train(grouped(0, effect=5), target="y", store=tmp_path)
    assert not left_out(linserve.train(grouped(1), like="default", store=tmp_path))


def flagged(rows=200, usual=0.0, odd=1.0, at=(7,), seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "vip": usual})
    frame["y"] = 3 + 2 * frame.x + rng.normal(size=rows)
    frame.loc[list(at), ["vip", "y"]] = odd, 55.5
    return frame


@pytest.mark.parametrize("block_bytes", [1000, limits.BLOCK_BYTES])
@pytest.mark.parametrize(("usual", "odd", "at"), [(0, 1, 7), (1, 0, 0), (0, -2.5, 199), (3, 5, 120)])
def test_a_number_that_differs_in_one_row_does_not_reveal_that_row(monkeypatch, block_bytes, usual, odd, at):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    frame = flagged(usual=float(usual), odd=odd, at=[at])
    model, expected = linserve.train(frame, target="y"), smf.ols("y ~ x + vip", frame).fit()
    assert "singleton_levels" in note_codes(model)
    found = model.coefficients("pandas")
    assert list(found.index) == ["(intercept)", "x"]
    assert (found.estimate["x"], found.std_error["x"]) == approx((expected.params["x"], expected.bse["x"]))
    changed = linserve.train(frame.assign(y=frame.y.where(frame.index != at, -9.0)), target="y")
    assert list(changed.predict(frame)) == approx(list(model.predict(frame)))


def test_such_a_number_is_fitted_if_it_is_named_or_differs_twice():
    frame = flagged()
    assert linserve.train(frame, target="y", features="x,vip").predict(frame[7:8]) == approx([55.5])
    assert "vip" in linserve.train(flagged(at=[7, 150]), target="y").coefficients("pandas").index


def test_such_numbers_get_no_coefficient_when_their_rows_are_too_many_to_set_aside():
    frame = flagged(rows=60)
    X = np.column_stack([frame.x, np.eye(60)[:, :40]])
    model = linserve.train(X=X, y=frame.y)
    assert [each.term for each in model.card.coefficients] == ["(intercept)", "x1"]
    assert linserve.train(X=X[:, 1:], y=frame.y).predict(X[:1, 1:]) == approx([frame.y.mean()])


def test_such_a_number_gets_its_coefficient_when_an_append_brings_a_second_row(tmp_path):
    parts = flagged(), flagged(at=[], seed=1), flagged(at=[9], seed=2)
    models = [linserve.train(part, target="y", store=tmp_path, append=part is not parts[0]) for part in parts]
    assert ["vip" in model.coefficients("pandas").index for model in models] == [False, False, True]
    expected = smf.ols("y ~ x + vip", pd.concat(parts)).fit().params
    assert list(models[-1].coefficients("pandas").estimate) == approx(list(expected))
