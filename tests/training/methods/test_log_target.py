"""target=log(price): the logarithm's coefficients, with predictions, intervals and metrics in the column's units."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.report import make_report
from linserve.store.format.oldest import oldest_format
from tests.support.problems import figures

LOGGED = "log(price)"


def prices(rows=600, seed=0, level=1.0):
    rng = np.random.default_rng(seed)
    area, city = rng.uniform(20, 200, rows), rng.choice(["Lyon", "Nice"], rows)
    price = level * np.exp(8 + 0.012 * area + 0.4 * (city == "Nice") + rng.gamma(2, 0.2, rows))
    return pd.DataFrame({"area": area, "city": city, "price": price})


def by_hand(frame, **options):
    return linserve.train(frame.assign(price=np.log(frame.price)), target="price", **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"algorithm": "ridge"}, {"algorithm": "lasso"}, {"solver": "gradient"}, {"weights": "area"}, {"curves": True}],
    ids=str,
)
def test_it_fits_the_logarithm_and_predicts_the_mean(options):
    frame = prices()
    model, plain = linserve.train(frame, target="LOG( Price )", **options), by_hand(frame, **options)
    scores = plain.predict(frame)
    smearing = np.average(frame.price / np.exp(scores), weights=frame.area if "weights" in options else None)
    assert (model.card.target, model.card.options["target"]) == ("price", LOGGED)
    assert model.predict(frame) == approx(np.exp(scores) * smearing)
    assert model.card.metrics.train["log_r2"] == approx(plain.card.metrics.train["r2"])
    assert linserve.evaluate(model, frame)["rmse"] == approx(model.card.metrics.train["rmse"])
    assert model.card.metrics.test["rmse"] == approx(model.card.metrics.train["rmse"], rel=0.4)
    assert oldest_format(model) == (3 if "curves" in options else 2)


@pytest.mark.parametrize("options", [{}, {"algorithm": "quantile", "quantile": 0.8}, {"algorithm": "huber"}], ids=str)
def test_its_intervals_are_those_of_the_logarithm(options, tmp_path):
    frame = prices()
    linserve.train(frame, target=LOGGED, store=tmp_path, **options)
    model, plain = linserve.Store(tmp_path).load("default"), by_hand(frame, **options)
    assert figures(model, "std_error") == approx(figures(plain, "std_error"))
    assert model.interval(frame, 0.9) == approx(np.exp(plain.interval(frame, 0.9)), rel=0.02)
    if options:
        assert model.predict(frame) == approx(np.exp(plain.predict(frame)))


def test_test_metrics_come_from_a_fit_that_never_saw_the_test_rows():
    frame = prices()
    model = linserve.train(frame, target=LOGGED)
    held_out = model.sample.held_out
    apart = linserve.train(frame[~held_out], target=LOGGED, test_data=frame[held_out])
    assert model.card.metrics.test == approx(apart.card.metrics.test)
    assert model.card.metrics.baseline["mae"] == approx(
        (frame.price[held_out] - frame.price[~held_out].mean()).abs().mean()
    )


def test_a_column_that_is_called_log_price_wins():
    frame = prices().assign(**{LOGGED: lambda rows: -rows.area})
    model = linserve.train(frame, target=LOGGED, features="area")
    assert model.card.target == LOGGED
    assert model.predict({"area": 50}) == approx(-50)


def test_what_has_no_logarithm_is_refused(tmp_path):
    frame = prices(60)
    with pytest.raises(linserve.LinserveError, match="link of its own"):
        linserve.train(frame, target=LOGGED, algorithm="poisson")
    with pytest.raises(linserve.LinserveError, match="does not hold numbers"):
        linserve.train(frame, target="log(city)")
    frame.loc[17, "price"] = 0
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(linserve.LinserveError, match="above 0") as refusal:
        linserve.train(tmp_path / "t.csv", target=LOGGED)
    assert (refusal.value.code, refusal.value.line) == ("out_of_domain", 19)


def test_append_and_like_keep_the_logarithm(tmp_path):
    first, second = prices(), prices(300, seed=1, level=1.5)
    both = pd.concat([first, second])
    linserve.train(first, target=LOGGED, store=tmp_path)
    expected = linserve.train(both, target=LOGGED).predict(both)
    assert linserve.train(second, append=True, store=tmp_path).predict(both) == approx(expected)
    assert linserve.train(both, like="default", store=tmp_path).predict(both) == approx(expected)


@pytest.mark.parametrize(("before", "after"), [("price", LOGGED), (LOGGED, LOGGED), (LOGGED, "price")])
def test_the_gate_judges_predictions_in_the_columns_own_units(before, after, tmp_path):
    def goes_live(first, second, store):
        linserve.train(first, target=before, store=tmp_path / store)
        return linserve.train(second, target=after, store=tmp_path / store).card.live

    first, fresh = prices(1500), prices(1500, seed=1)
    # These prices multiply, so a straight line is clearly worse than the logarithm.
    assert goes_live(first, fresh, "fresh") == (after == LOGGED)
    assert not goes_live(first, fresh.assign(price=fresh.price.to_numpy()[::-1]), "shuffled")
    assert not goes_live(first, fresh.assign(price=fresh.price / 1000), "thousands")


def test_the_gate_holds_back_a_logarithm_that_predicts_worse(tmp_path):
    frame = prices(1500)
    frame["price"] = (frame.area - 25 + np.random.default_rng(0).normal(0, 3, 1500)).clip(0.5)
    linserve.train(frame, target="price", store=tmp_path)
    assert not linserve.train(frame, target=LOGGED, store=tmp_path).card.live


@pytest.mark.slow
def test_its_report_names_the_logarithm_and_the_smearing():
    model = linserve.train(prices(), target=LOGGED, features="area")
    body = make_report(model).body
    assert "log(" in body.split('class="equation"')[1]
    assert f"{model.card.family.smearing:.6g}" in body


@pytest.mark.parametrize(
    ("forward", "back"), [(np.log, np.exp), (np.log1p, np.expm1), (np.log2, np.exp2), (np.sqrt, np.square)]
)
@pytest.mark.parametrize("is_outside", [False, True])
def test_a_transformed_target_regressor_is_imported_with_its_own_predictions(forward, back, is_outside, tmp_path):
    from sklearn.compose import TransformedTargetRegressor, make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from linserve.interop.sklearn_import import from_sklearn

    frame = prices()
    X, encoder = frame[["area", "city"]], make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    original = TransformedTargetRegressor(make_pipeline(encoder, Ridge()) if is_outside else Ridge())
    original.set_params(func=forward, inverse_func=back)
    original = (original if is_outside else make_pipeline(encoder, original)).fit(X, frame.price)
    if forward is np.sqrt:
        with pytest.raises(linserve.LinserveError, match="log1p"):
            from_sklearn(original)
        return
    store = linserve.Store(tmp_path)
    store.save(from_sklearn(original, "price"))
    assert store.load("default").predict(X) == approx(original.predict(X), rel=1e-9)
