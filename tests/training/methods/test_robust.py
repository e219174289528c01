"""Quantile and Huber regression, against a linear programme, statsmodels and their own defining equations."""

import numpy as np
import pandas as pd
import pytest
import scipy
from pytest import approx

import linserve
from linserve.families.huber import Huber
from linserve.families.quantile import Quantile
from linserve.solvers.design import Batch, Design, HeldBatches
from linserve.solvers.robust import median, quantile
from linserve.solvers.robust.whitening import Hyperplane
from linserve.store.promotion.losses import loss_of
from linserve.tables import limits
from linserve.training.methods import robust
from tests.support.problems import figures


def table(kind, rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=rows), rng.lognormal(size=rows)
    city = rng.integers(60 if kind == "levels" else 3, size=rows)
    y = 2 * a + b + np.sin(city) + b * rng.standard_t(2, rows)
    if kind == "ties":
        a, b, y = a.round(), b.round().clip(0, 2), y.round().clip(-2, 3)
    elif kind == "zeros":
        y = np.where(rng.random(rows) < 0.7, 0, np.abs(y))
    elif kind == "wild":
        y[::97] = 1e9
    w = rng.lognormal(size=rows) if kind == "weighted" else np.ones(rows)
    return pd.DataFrame({"a": a, "b": b, "city": [f"c{code}" for code in city], "w": w, "y": y})


def fitted(frame, **options):
    return linserve.train(frame, target="y", features="a,b,city", weights="w", test_size=0, **options)


def matrix(frame):
    return pd.get_dummies(frame[["a", "b", "city"]], dtype=float).to_numpy()


def excess_loss(model, frame, level):
    """Over the linear programme's, which is solved as its dual. It is summed by row, so that outliers cancel."""
    X, y, w = matrix(frame), frame.y.to_numpy(), frame.w.to_numpy()
    bounds = np.column_stack([(level - 1) * w, level * w])
    found = scipy.optimize.linprog(-y.clip(-1e5, 1e5), A_eq=X.T, b_eq=np.zeros(X.shape[1]), bounds=bounds)
    ours, theirs = model.predict(frame), X @ -found.eqlin.marginals
    y = y.clip(np.minimum(ours, theirs), np.maximum(ours, theirs))
    return w @ (Quantile(level).loss(ours[:, None], y) - Quantile(level).loss(theirs[:, None], y))


@pytest.mark.parametrize("kind", ["plain", "ties", "zeros", "wild", "weighted", "levels"])
@pytest.mark.parametrize(("level", "is_pooled"), [(0.5, False), (0.001, False), (0.3, True), (0.99, True)])
@pytest.mark.slow
def test_a_quantile_fit_solves_the_linear_programme(kind, level, is_pooled, monkeypatch):
    if is_pooled:
        monkeypatch.setattr(quantile, "FEWEST_SAMPLED", 0)
        monkeypatch.setattr(limits, "BLOCK_BYTES", 30_000)
        monkeypatch.setattr("linserve.training.methods.robust.sample_share", lambda rows, terms: 0.1)
    frame = table(kind, 1500)
    model = fitted(frame, algorithm="quantile", quantile=level)
    assert model.card.converged
    assert excess_loss(model, frame, level) < 1e-7


def test_equal_optima_are_settled_the_same_way_in_any_order():
    frame = pd.DataFrame({"g": list("aaaabbbb"), "y": [1.0, 2, 4, 8, 10, 20, 40, 80]})
    for seed in range(5):
        model = linserve.train(frame.sample(frac=1, random_state=seed), target="y", algorithm="quantile")
        assert model.predict({"g": ["a", "b"]}) == approx([2, 20])


@pytest.mark.parametrize("algorithm", ["quantile", "huber"])
def test_a_fixed_intercept_a_perfect_line_and_a_constant_are_fitted(algorithm):
    x = np.arange(1.0, 31)
    for y, options, expected in (
        (3 + 2 * x, {}, [3, 2]),
        (5 + 2 * x, {"intercept": 5}, [5, 2]),
        (0 * x + 7, {}, [7, 0]),
    ):
        model = linserve.train({"x": x, "y": y}, target="y", algorithm=algorithm, **options)
        assert model.card.converged
        assert figures(model) == approx(expected, abs=1e-10)
        assert model.card.coefficients[1].p_value is None


def test_the_quantile_errors_are_powells_sandwich():
    frame = table("plain", 800)
    model = linserve.train(frame, target="y", features="a,b", algorithm="quantile", quantile=0.75)
    X, residuals = np.column_stack([np.ones(800), frame.a, frame.b]), frame.y.to_numpy() - model.predict(frame)
    normal = scipy.stats.norm
    z = normal.ppf(0.75)
    h = 800 ** (-1 / 3) * normal.ppf(0.975) ** (2 / 3) * (1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1)) ** (1 / 3)
    h = (normal.ppf(0.75 + h) - normal.ppf(0.75 - h)) * min(residuals.std(ddof=1), scipy.stats.iqr(residuals) / 1.34)
    bread = np.linalg.inv(X.T * normal.pdf(residuals, scale=h) @ X)
    assert figures(model, "std_error") == approx(np.diag(0.75 * 0.25 * bread @ X.T @ X @ bread) ** 0.5)


def test_huber_matches_statsmodels():
    import statsmodels.api as sm

    frame = table("plain", 500)
    peer = sm.RLM(frame.y, sm.add_constant(frame[["a", "b"]])).fit(conv="coefs", tol=1e-12)
    model = linserve.train(frame, target="y", features="a,b", algorithm="huber")
    assert figures(model) == approx(peer.params.to_numpy(), rel=1e-4)
    assert figures(model, "std_error") == approx(peer.bse.to_numpy(), rel=1e-4)


@pytest.mark.parametrize("kind", ["ties", "wild", "weighted", "levels"])
def test_a_huber_fit_solves_its_estimating_equations(kind):
    frame = table(kind, 1501)
    model = fitted(frame, algorithm="huber")
    residuals, cutoff = frame.y.to_numpy() - model.predict(frame), model.card.family.cutoff
    middle = np.quantile(np.abs(residuals), 0.5, weights=frame.w, method="inverted_cdf")
    assert model.card.converged
    assert cutoff == approx(1.345 * middle / 0.6745)
    assert (frame.w.to_numpy() * residuals.clip(-cutoff, cutoff)) @ matrix(frame) == approx(0, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_streamed_median_is_exact(seed, monkeypatch):
    monkeypatch.setattr(median, "MOST_SORTED", 5)
    rng = np.random.default_rng(seed)
    y = [rng.standard_cauchy(200), rng.integers(3, size=200) * 1.0, np.repeat([0.0, 1e300], 100)][seed % 3]
    weights = rng.integers(1, 4, 200) if seed > 3 else np.ones(200, int)
    whole = Batch(Design(np.zeros((200, 0))), y, weights.astype(float), np.arange(200))
    batches = HeldBatches([whole.take(slice(start, start + 70)) for start in range(0, 200, 70)])
    found = median.median_absolute_residual(batches, Hyperplane(0.0, 0.0, np.zeros(0)), 200, weights.sum())
    assert found == np.median(np.abs(y).repeat(weights))


@pytest.mark.parametrize("options", [{"algorithm": "quantile", "quantile": 0.9}, {"algorithm": "huber"}])
def test_the_gates_constant_has_the_least_loss(options):
    frame = table("plain", 300)
    card, y = fitted(frame, **options).card, frame.y.to_numpy()
    loss = loss_of(card)
    assert isinstance(card.family, Quantile | Huber)
    best = loss.constant(y, np.ones(300))
    least, *others = (loss.per_row(np.tile(best + step, (300, 1)), y).sum() for step in (0, -1e-3, 1e-3))
    assert min(others) >= least - 1e-9


def test_a_quantile_with_few_rows_beyond_it_gets_a_note():
    notes = fitted(table("plain", 200), algorithm="quantile", quantile=0.99).card.notes
    assert "few_rows_beyond_quantile" in [note.code for note in notes]


@pytest.mark.parametrize("algorithm", ["quantile", "huber"])
@pytest.mark.parametrize("kind", ["weighted", "ties", "levels"])
def test_starting_the_trial_from_the_stored_fit_changes_no_test_metric(monkeypatch, algorithm, kind):
    monkeypatch.setattr(quantile, "FEWEST_SAMPLED", 100)
    frame, starts, stored_theta = table(kind, 12_000), [], robust._stored_theta

    def metrics(start):
        monkeypatch.setattr(robust, "_stored_theta", start)
        return linserve.train(frame, target="y", weights="w", algorithm=algorithm).card.metrics.test

    warm = metrics(lambda *given: starts.append(stored_theta(*given)) or starts[-1])
    assert starts[-1] is not None
    assert warm == approx(metrics(lambda *given: None), rel=1e-8)
