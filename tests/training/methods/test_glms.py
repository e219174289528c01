"""The log-link families and proportions against statsmodels and SciPy, and the fits that do not exist."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, special, stats

import linserve
from linserve.cli.display.card import print_card
from linserve.families.common.stirling import remainder_and_derivatives
from linserve.report import make_report
from linserve.solvers.newton import fit as newton
from linserve.tables import limits
from tests.support.problems import figures, mixed_table

glm = import_module("linserve.training.methods.glm")
LOG = sm.families.links.Log()
OPTIONS = {"target": "t", "features": "city,a"}


def table(draw, size=1.0, rows=400):
    """`draw` makes the target from a generator and the means, which are proportional to `years`."""
    frame, rng = mixed_table(0, rows), np.random.default_rng(0)
    frame["years"] = rng.uniform(0.2, 5, rows)
    mean = size * frame.years * np.exp(0.03 * (frame.a - 50) + (frame.city == "Nice"))
    return frame.assign(t=draw(rng, mean.to_numpy()))


def counts(rng, mean):
    return rng.poisson(mean)


def amounts(shape):
    return lambda rng, mean: rng.gamma(shape, mean / shape)


def mixed_counts(theta):
    return lambda rng, mean: rng.poisson(rng.gamma(theta, mean / theta))


def losses(rng, mean):
    return rng.gamma(2 * rng.poisson(0.5, len(mean)), mean)


def notes_of(model):
    return {note.code: note.message for note in model.card.notes}


def assert_matches(model, frame, family):
    peer = smf.glm("t ~ city + a", frame, family=family, var_weights=frame.w, exposure=frame.years)
    peer = peer.fit(tol=1e-12, tol_criterion="params", maxiter=300, use_t=model.card.family.has_dispersion)
    train = model.card.metrics.train
    assert model.card.converged
    assert figures(model) == approx(peer.params.to_numpy(), rel=1e-6, abs=1e-7)
    assert figures(model, "std_error") == approx(peer.bse.to_numpy(), rel=1e-5)
    assert figures(model, "p_value") == approx(peer.pvalues.to_numpy(), rel=1e-3)
    assert (train["deviance"], train["null_deviance"]) == approx((peer.deviance, peer.null_deviance), rel=1e-5)
    assert train.get("dispersion", 1) == approx(peer.scale, rel=1e-5)
    return peer


def trained(frame, algorithm, **options):
    return linserve.train(frame, algorithm=algorithm, weights="w", exposure="years", **OPTIONS, **options)


@pytest.mark.parametrize("size", [0.1, 1e7])
def test_poisson_matches_statsmodels(size):
    model = trained(frame := table(counts, size), "poisson")
    assert model.card.metrics.train["aic"] == approx(assert_matches(model, frame, sm.families.Poisson()).aic)


@pytest.mark.parametrize(("shape", "size"), [(2, 1), (0.5, 1e12), (1e6, 1e-3)])
def test_gamma_matches_statsmodels_and_has_the_aic_of_r(shape, size):
    model = trained(frame := table(amounts(shape), size), "gamma")
    peer = assert_matches(model, frame, sm.families.Gamma(LOG))
    dispersion = peer.deviance / frame.w.sum()
    likelihood = frame.w @ stats.gamma.logpdf(frame.t, 1 / dispersion, scale=peer.mu * dispersion)
    assert model.card.metrics.train["aic"] == approx(2 * (len(peer.params) + 1 - likelihood))


@pytest.mark.parametrize(("power", "size"), [(1, 1), (1.01, 1e3), (1.5, 1e-6), (1.9, 1e9), (2, 1), (3, 1e3)])
def test_tweedie_matches_statsmodels(power, size):
    frame = table(losses if 1 < power < 2 else amounts(3), size)
    model = trained(frame, "tweedie", power=power)
    assert_matches(model, frame, sm.families.Tweedie(LOG, power))
    assert (model.card.options["power"], model.card.metrics.train["aic"]) == (power, None)


@pytest.mark.parametrize(("theta", "size"), [(1.5, 1), (0.05, 10), (2, 1e9), (100, 20), (1e5, 1e7)])
def test_the_negative_binomial_has_the_likeliest_theta_and_matches_statsmodels_at_it(theta, size):
    model = trained(frame := table(mixed_counts(theta), size), "negative_binomial")
    found = model.card.metrics.train["theta"]
    peer = assert_matches(model, frame, sm.families.NegativeBinomial(alpha=1 / found))

    def cost(log_theta):
        return -frame.w @ stats.nbinom.logpmf(frame.t, np.exp(log_theta), special.expit(log_theta - np.log(peer.mu)))

    best = optimize.minimize_scalar(cost, bounds=np.log([theta / 30, theta * 30]))
    assert found == model.card.family.theta == approx(np.exp(best.x), rel=2e-2 if size > 1e6 else 1e-4)
    assert model.card.metrics.train["aic"] == approx(2 * (len(peer.params) + 1 + best.fun))


def test_counts_with_no_extra_variance_get_the_poisson_fit_and_a_note():
    frame = table(lambda rng, mean: rng.binomial(20, mean / (mean + 20)))
    model, poisson = trained(frame, "negative_binomial"), trained(frame, "poisson")
    assert model.card.converged
    assert "Use algorithm poisson" in notes_of(model)["infinite_shape"]
    assert model.card.to_dict()["family"]["theta"] >= 1e6
    assert figures(model) == approx(figures(poisson), rel=1e-5)
    assert model.card.metrics.train["aic"] == approx(poisson.card.metrics.train["aic"] + 2)


def test_overdispersed_counts_are_noted_unless_the_errors_allow_for_them():
    options = OPTIONS | {"algorithm": "poisson", "exposure": "years"}
    spread = table(mixed_counts(1))
    assert "negative_binomial" in notes_of(linserve.train(spread, **options))["overdispersion"]
    assert not linserve.train(spread, std_errors="hc1", **options).card.notes
    assert not linserve.train(table(counts), **options).card.notes


@given(st.floats(-8, 3))
def test_the_stirling_remainder_is_that_of_the_log_gamma_function(exponent):
    x = np.array([10**exponent])
    expected = special.gammaln(x) - x * np.log(x) + x, special.psi(x) - np.log(x), special.polygamma(1, x) - 1 / x
    assert remainder_and_derivatives(x) == approx(np.array(expected), rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("algorithm", ["negative_binomial", "gamma", "tweedie"])
def test_a_cross_validated_fit_is_the_fit_at_its_alpha(algorithm):
    frame = table(mixed_counts(2), 5).eval("t = t + 1")
    chosen = trained(frame, algorithm, alpha="auto", l1_ratio=0.5, test_size=0)
    again = trained(frame, algorithm, alpha=chosen.card.options["alpha"], l1_ratio=0.5)
    assert figures(chosen) == approx(figures(again), abs=1e-6)
    assert chosen.predict(frame) == approx(trained(frame, algorithm).predict(frame), rel=0.25)


def test_a_negative_binomial_with_curves_has_its_theta():
    model = linserve.train(
        table(mixed_counts(6), 5), algorithm="negative_binomial", exposure="years", curves=True, **OPTIONS
    )
    assert model.card.metrics.train["theta"] == approx(6, rel=0.25)


def shares():
    frame, rng = mixed_table(0, 200), np.random.default_rng(0)
    frame["n"] = rng.integers(1, 12, len(frame))
    return frame.assign(t=rng.binomial(frame.n, special.expit(0.1 * (frame.a - 50) + (frame.city == "Nice"))) / frame.n)


def test_proportions_with_weights_are_the_fit_to_their_trials():
    frame = shares()
    model = linserve.train(frame, algorithm="logistic", weights="n", **OPTIONS)
    frame = frame.assign(won=(frame.t * frame.n).round(), lost=((1 - frame.t) * frame.n).round())
    peer = smf.glm("won + lost ~ city + a", frame, family=sm.families.Binomial()).fit(tol=1e-13)
    assert figures(model) == approx(peer.params.to_numpy())
    assert figures(model, "std_error") == approx(peer.bse.to_numpy())
    assert model.predict(frame) == approx(peer.mu)
    train = model.card.metrics.train
    assert (train["deviance"], train["null_deviance"], train["aic"]) == approx(
        (peer.deviance, peer.null_deviance, peer.aic)
    )


def test_a_few_fractions_are_classes_unless_weighted_and_categorical_settles_it():
    frame = shares().assign(t=lambda frame: (2 * frame.t).round() / 2)

    def classes(**options):
        return linserve.train(frame, algorithm="logistic", **OPTIONS, **options).card.classes

    assert (classes(), classes(weights="n")) == ([0, 0.5, 1], None)
    assert len(classes(weights="n", categorical="t")) == 3


@pytest.mark.parametrize("algorithm", ["poisson", "negative_binomial", "tweedie"])
@pytest.mark.parametrize("position", [0, 1], ids=["baseline", "other"])
def test_a_level_with_only_zeros_is_named_and_leaves_the_other_terms_alone(monkeypatch, algorithm, position):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 3000)
    frame = table(mixed_counts(3), 2).sort_values("city")
    city = sorted(set(frame.city))[position]
    frame.loc[frame.city == city, "t"] = 0
    model, rest = trained(frame, algorithm), trained(frame[frame.city != city], algorithm)
    assert f"city={city}" in notes_of(model)["separation"]
    assert figures(model) == approx(figures(rest))
    # R counts the level's rows and its coefficient in the dispersion's degrees of freedom.
    freedom = (rest.card.rows.used - len(figures(rest))) / (len(frame) - len(figures(rest)) - 1)
    assert figures(model, "std_error") == approx(
        figures(rest, "std_error") * freedom ** (0.5 * (algorithm == "tweedie"))
    )
    zeros = frame[frame.city == city]
    assert 0 < model.predict(zeros).sum() < 0.02 * rest.predict(zeros.assign(city=frame.city.max())).sum()
    assert model.card.metrics.test
    with pytest.raises(linserve.LinserveError, match=f"city={city}"):
        trained(frame, algorithm, alpha=0)


def test_a_combination_of_levels_with_only_zeros_has_on_the_card_the_estimate_that_is_served():
    frame = table(counts, 3)
    city, kind = frame.city.max(), frame.kind.max()
    frame.loc[(frame.city == city) & (frame.kind == kind), "t"] = 0
    model = linserve.train(frame, target="t", features="city*kind", algorithm="poisson")
    estimates = {c.term: c.estimate for c in model.card.coefficients}
    score = sum(estimates[term] for term in ("(intercept)", f"city={city}", f"kind={kind}", f"city={city}:kind={kind}"))
    assert model.predict([{"city": city, "kind": kind}]) == approx(np.exp(score))
    assert np.exp(score) < 0.1
    assert "redundant_term" not in notes_of(model)


def test_zeros_beyond_a_value_of_a_number_are_named_and_get_a_penalty():
    frame = pd.DataFrame({"dose": [0, 0, 0, 1, 2] * 8, "x": np.arange(40) % 7, "t": [2, 0, 5, 0, 0] * 8})
    model = linserve.train(frame, target="t", algorithm="tweedie")
    assert "'dose'" in notes_of(model)["separation"]
    assert model.card.options["alpha"] > 0


@pytest.mark.parametrize(
    ("algorithm", "draw", "options"),
    [
        ("logistic", lambda rng, mean: rng.poisson(mean) > 2, {}),
        ("logistic", lambda rng, mean: rng.poisson(mean) > 2, {"alpha": 0.001, "l1_ratio": 0.5}),
        ("negative_binomial", mixed_counts(2), {"exposure": "years"}),
        ("gamma", amounts(2), {"weights": "w"}),
    ],
)
def test_starting_from_the_stored_fit_does_not_change_the_test_metrics(monkeypatch, algorithm, draw, options):
    frame, found = table(draw, rows=40_000), []
    options = {"target": "t", "features": "city,a,b,kind,a:b,a^2", "algorithm": algorithm} | options
    monkeypatch.setattr(glm, "refit_glm", lambda *given: found.append(newton.refit_glm(*given)) or found[-1])
    warm = linserve.train(frame, **options).card.metrics.test
    monkeypatch.setattr(glm, "refit_glm", lambda *given: None)
    assert found[0] is not None
    assert warm["cost"] == approx(linserve.train(frame, **options).card.metrics.test["cost"], rel=1e-7)


def test_a_held_out_row_cannot_hide_that_the_other_rows_are_separated(monkeypatch):
    frame = table(counts, rows=40_000).assign(rare=0.0)
    options = {"target": "t", "features": "city,a,b,kind,a:b,rare", "algorithm": "poisson"}
    sample = linserve.train(frame, **options).sample
    frame.loc[sample.row[~sample.held_out][:5], ["rare", "t"]] = 1, 0
    frame.loc[sample.row[sample.held_out][0], ["rare", "t"]] = 1, 3
    found = []
    monkeypatch.setattr(glm, "refit_glm", lambda *given: found.append(newton.refit_glm(*given)))
    assert "separation" not in notes_of(linserve.train(frame, **options))
    assert found == [None]


@pytest.mark.parametrize(
    ("draw", "advice"), [(counts, "poisson"), (amounts(5), "algorithm gamma"), (losses, "algorithm tweedie")]
)
def test_auto_says_which_family_to_try_when_it_predicts_below_zero(draw, advice):
    frame = table(lambda rng, mean: draw(rng, mean**2))
    model = linserve.train(frame, target="t", features="city,a,years")
    assert model.card.algorithm == "linear"
    assert advice in notes_of(model)["negative_predictions"]
    assert not linserve.train(frame.assign(t=frame.t - 1), target="t", features="city,a,years").card.notes


@pytest.mark.slow
def test_the_command_and_the_report_give_relativities(capsys):
    model = trained(table(counts), "poisson")
    nice = next(c for c in model.card.coefficients if c.term == "city=Nice")
    print_card(model)
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("city=Nice"))
    assert float(line.split()[-1]) == approx(np.exp(nice.estimate), rel=1e-3)
    body = make_report(model).body
    assert f">{line.split()[-1]}</td>" in body
    assert "Deviance residuals" in body


@pytest.mark.slow
def test_curves_fit_counts_that_vary_less_than_a_poisson():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows = {"x": rng.normal(size=120), "y": rng.binomial(6, 0.6, 120) + 1}
        assert linserve.train(rows, target="y", algorithm="negative_binomial", curves=True).card.family.shape > 1e4
