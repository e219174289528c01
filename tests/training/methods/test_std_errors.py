"""Sandwich standard errors, against statsmodels and against their definitions."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import linserve
from linserve.errors import Invalid
from linserve.options import fields_of
from linserve.options.declaration import Options
from linserve.training.covariance import ESTIMATORS, scores
from tests.support.problems import by_term, figures, mixed_table, note_codes
from tests.support.tables import limited

KINDS = ["hc1", "hc3", "clustered"]
OPTIONS = {"target": "y", "features": "a,b,kind"}


def panel(seed=0, rows=400, firms=40):
    frame, rng = mixed_table(seed, rows), np.random.default_rng(seed + 1)
    firm = rng.integers(firms, size=rows)
    frame["y"] += rng.normal(size=firms)[firm] + frame.b * rng.normal(size=rows)
    frame["count"] = rng.poisson(frame.w * np.exp(frame.y / 10))
    return frame.assign(firm=firm, shop=[f"s{number:02}" for number in rng.integers(40, size=rows)])


def sandwich(X, gradients, hessians, kind, groups):
    """From the definitions, given each row's gradient and Hessian in its linear predictors."""
    pieces = np.array([np.kron(h, np.outer(x, x)) for x, h in zip(X, hessians, strict=True)])
    each = np.array([np.kron(g, x) for x, g in zip(X, gradients, strict=True)])
    (n, k), whole = each.shape, pieces.sum(axis=0)
    if kind == "hc3":
        return np.linalg.norm(np.linalg.solve(whole - pieces, each[:, :, None])[:, :, 0], axis=0)
    sums = pd.DataFrame(each).groupby(np.asarray(groups) if kind == "clustered" else np.arange(n)).sum().to_numpy()
    return (
        np.linalg.norm(sums @ np.linalg.inv(whole), axis=0) * (len(sums) / (len(sums) - 1) * (n - 1) / (n - k)) ** 0.5
    )


def design(frame):
    return np.column_stack([np.ones(len(frame)), frame.a, frame.b, frame.kind == "house"])


def test_every_value_of_the_option_has_an_estimator():
    assert set(fields_of(Options)["std_errors"].words) == set(ESTIMATORS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("weights", "category"), [(None, "kind"), ("w", "shop")])
def test_least_squares_matches_statsmodels(kind, weights, category):
    frame = panel()
    options = {"features": [category, "a", "b"], "weights": weights, "group_by": "firm", "std_errors": kind}
    model = linserve.train(frame, target="y", **options)
    how = {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm}} if kind == "clustered" else {"cov_type": kind}
    peer = smf.wls(f"y ~ {category} + a + b", frame, weights=frame.w if weights else 1.0).fit(use_t=True, **how)
    assert figures(model, "std_error") == approx(peer.bse.to_numpy(), rel=1e-8)
    assert figures(model, "p_value") == approx(peer.pvalues.to_numpy(), rel=1e-6)
    assert figures(model, "low") == approx(peer.conf_int()[0].to_numpy(), rel=1e-6)
    assert model.card.std_errors.kind == model.card.options["std_errors"] == kind


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "family"),
    [
        ({"target": "won"}, sm.families.Binomial()),
        ({"target": "count", "algorithm": "poisson", "exposure": "b"}, sm.families.Poisson()),
        ({"target": "y", "intercept": 0}, sm.families.Gaussian()),
    ],
)
def test_weighted_glms_follow_the_definitions(kind, options, family):
    frame = panel(1)
    model = linserve.train(frame, **OPTIONS | options, weights="w", group_by="firm", std_errors=kind)
    X, y = design(frame), frame[options["target"]].to_numpy()
    if "intercept" in options:
        X = np.column_stack([frame.a, frame.b, pd.get_dummies(frame.kind)]).astype(float)
    offset = np.log(frame.b) if "exposure" in options else None
    mean = np.asarray(sm.GLM(y, X, family, offset=offset, var_weights=frame.w).fit(tol=1e-12).mu)
    unit = frame.w.to_numpy() / family.variance(mean) / family.link.deriv(mean)
    gradients, hessians = unit * (mean - y), unit / family.link.deriv(mean)
    expected = sandwich(X, gradients[:, None], hessians[:, None, None], kind, frame.firm)
    assert figures(model, "std_error") == approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("category", ["kind", "shop"])
def test_several_classes_follow_the_definitions(kind, category):
    frame = panel(2, 1600 if category == "shop" else 300)
    model = linserve.train(frame, target="grade", features=[category, "a"], group_by="firm", std_errors=kind)
    X = np.column_stack([np.ones(len(frame)), pd.get_dummies(frame[category], drop_first=True), frame.a])
    p = model.predict_proba(frame)[:, 1:]
    gradients, hessians = p - pd.get_dummies(frame.grade).to_numpy()[:, 1:], p[:, :, None] * (np.eye(2) - p[:, None])
    errors = figures(model, "std_error").reshape(3, -1)
    assert np.isnan(errors[0]).all()
    assert errors[1:].ravel() == approx(sandwich(X, gradients, hessians, kind, frame.firm), rel=1e-5)


def test_blocks_partitions_and_the_spool_change_nothing(monkeypatch):
    frame, options = panel(3, 1500, 700), {"target": "y", "features": "a,shop", "group_by": "firm"}
    whole = linserve.train(frame, **options)
    monkeypatch.setattr(import_module("linserve.training.covariance.clustered"), "PARTITION_CELLS", 2000)
    monkeypatch.setattr(scores, "PIECE_CELLS", 4000)
    with limited(BLOCK_BYTES=8000, MEMORY_BYTES=1000):
        parted = linserve.train(frame, **options)
    assert figures(parted, "std_error") == approx(figures(whole, "std_error"), rel=1e-9)
    assert parted.card.std_errors.clusters == frame.firm.nunique()


def test_nearly_dependent_terms_keep_their_digits():
    x = np.linspace(100, 101, 500)
    frame = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(size=500) * (x - 99)})
    far, near = (
        linserve.train(table, target="y", features="x,x^2,x^3", std_errors="hc3")
        for table in (frame, frame.assign(x=x - 100.5))
    )
    assert by_term(far, "std_error")["x^3"] == approx(by_term(near, "std_error")["x^3"], rel=1e-6)


def test_a_row_with_a_leverage_of_one_costs_only_its_own_error():
    frame = panel(4, 60).assign(spike=np.arange(60) == 7).astype({"spike": float})
    model = linserve.train(frame, target="y", features="a,spike", std_errors="hc3")
    without = linserve.train(frame.drop(7), target="y", features="a", std_errors="hc3")
    assert by_term(model, "std_error") == approx(by_term(without, "std_error") | {"spike": None})
    assert "no_std_errors" in note_codes(model)


def test_effects_that_only_their_own_groups_decide_get_no_error():
    model = linserve.train(panel(), target="y", features="shop", group_by="shop")
    assert np.isnan(figures(model, "std_error")).all()


def test_few_clusters_are_pointed_out_and_one_gives_no_errors():
    few = linserve.train(panel(firms=4), group_by="firm", **OPTIONS)
    assert (few.card.std_errors.degrees_of_freedom, note_codes(few)) == (3, ["few_clusters"])
    one = linserve.train(panel(firms=1), group_by="firm", **OPTIONS)
    assert one.card.holdout is None
    assert (one.card.std_errors, set(note_codes(one))) == (None, {"no_std_errors", "not_measured"})
    assert np.isnan(figures(one, "std_error")).all()


def test_an_append_gives_no_errors_rather_than_other_ones(train):
    frame = panel()
    train(frame[:200], std_errors="hc1", **OPTIONS)
    model = train(frame[200:], append=True)
    assert figures(model) == approx(figures(linserve.train(frame, **OPTIONS)))
    assert np.isnan(figures(model, "std_error")).all()
    assert "no_std_errors" in note_codes(model)


@pytest.mark.parametrize("options", [{"std_errors": "clustered"}, {"std_errors": "hc1", "algorithm": "lasso"}])
def test_errors_that_cannot_be_given_are_refused(options):
    with pytest.raises(Invalid, match=r"std_errors|group_by"):
        linserve.train(panel(), **OPTIONS, **options)


@pytest.mark.parametrize("options", [{"std_errors": "hc1"}, {"group_by": "g"}])
def test_a_saturated_fit_has_no_sandwich_errors(options):
    rows = {"x": [1, 2, 4], "z": [0, 5, 1], "g": ["a", "a", "b"], "y": [3, 8, 2]}
    card = linserve.train(rows, target="y", features="x,z", algorithm="poisson", **options).card
    assert [each.std_error for each in card.coefficients] == [None] * 3
    assert "no_std_errors" in [note.code for note in card.notes]
