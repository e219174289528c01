"""Effects that multiply stop at a limit, however far the inputs are from any that went together."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.store.format.oldest import oldest_format
from linserve.training.methods.additive import sampling
from tests.support.problems import multiplying_table

FAR_OFF = pd.DataFrame({name: [1e9, -1e9] for name in "abcdef"} | {"years": 1.0})


@pytest.mark.parametrize(
    "options",
    [{"algorithm": name} for name in ("poisson", "negative_binomial", "gamma", "tweedie")] + [{"target": "log(y)"}],
    ids=str,
)
def test_far_off_inputs_give_a_few_times_the_usual_predictions(options, tmp_path):
    frame = multiplying_table()
    fitted = linserve.train(frame, **{"target": "y"} | options, exclude="years", curves=True, store=tmp_path)
    model, usual = linserve.Store(tmp_path).load("default"), fitted.predict(frame)
    assert model.predict(FAR_OFF) == approx([5 * usual.max(), usual.min() / 5])
    assert [*model.predict(FAR_OFF[:1]), *model.predict(FAR_OFF[1:])] == approx(model.predict(FAR_OFF))
    assert oldest_format(model) == 3


def test_the_limit_is_on_the_rate_and_contributions_still_add_up():
    frame = multiplying_table().assign(y=lambda f: np.round(f.y * f.years))
    model = linserve.train(frame, target="y", algorithm="poisson", exposure="years", curves=True)
    rows = pd.concat([FAR_OFF, frame[:2].drop(columns="y")]).assign(years=1e4)
    assert model.predict(rows) == approx(1e4 * model.predict(rows.assign(years=1)))
    assert model.predict(rows)[0] == approx(1e4 * 5 * model.predict(frame.assign(years=1)).max())
    explanation = model.explain(rows)
    assert explanation.baseline + sum(explanation.contributions.values()) == approx(np.log(model.predict(rows)))
    assert explanation.contributions["years"] == approx(np.log(1e4) - np.log(frame.years).mean())
    for bad in ({"a": np.inf}, {"a": np.nan}, {"years": -1.0}):
        with pytest.raises(linserve.LinserveError, match=next(iter(bad))):
            model.predict(rows.assign(**bad))


def test_a_forecast_follows_its_trend_past_the_limit():
    days = np.arange(420)
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    frame["y"] = np.random.default_rng(0).poisson(np.exp(days / 50))
    model = linserve.train(frame[:290], target="y", algorithm="poisson", curves=True)
    assert model.predict(frame[-1:]) == approx(np.exp(419 / 50), rel=0.2)


@pytest.mark.parametrize("algorithm", ["poisson", "linear"])
def test_rows_that_the_sample_missed_are_within_the_limits(algorithm, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 300)
    monkeypatch.setattr(sampling, "FEWEST_ROWS", 300)
    frame = multiplying_table(6000)
    frame.loc[10, list("abcdef")], frame.loc[10, "y"] = 2.0, np.round(np.exp(10))
    model = linserve.train(frame, target="y", algorithm=algorithm, exclude="years", curves=True, test_size=0)
    assert model.predict(frame[10:11]) == approx(np.exp(10), rel=0.3)


def test_written_terms_have_no_limit():
    model = linserve.train(multiplying_table(), target="y", algorithm="poisson", features="curve(a),b")
    assert model.parameters.limits is None


@pytest.mark.parametrize(
    ("noise", "options", "least", "most"),
    [(0.5, {}, 1, 1.5), (0.02, {}, 1.6, 2.5), (0.5, {"order_by": "a"}, 1.6, 2.5)],
    ids=["noisy", "close", "forecast"],
)
def test_a_log_link_goes_far_past_the_largest_target_only_in_a_close_fit_or_a_forecast(noise, options, least, most):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (600, 6)), columns=list("abcdef"))
    frame["y"] = np.exp(0.8 * frame.sum(axis=1) + noise * rng.normal(size=600))
    model = linserve.train(frame, target="y", features=list("abcdef"), curves=True, **options)
    assert model.card.family.name == "gaussian_log_link"
    assert least <= model.predict(FAR_OFF)[0] / frame.y.max() <= most
