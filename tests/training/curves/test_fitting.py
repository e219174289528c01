"""What `curves` finds in tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.training import mapping
from linserve.training.methods.additive import sampling
from linserve.training.methods.additive.advice import gain_from_curves
from tests.support.problems import by_term, held_out_rows, note_codes, with_gaps


def table(seed, rows=1500, noise=0.3):
    """`truth` has a wave in a, a line in b, a rising bend in c and the pair d:e. f is useless."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (rows, 6)), columns=list("abcdef"))
    frame["city"] = rng.choice(["Lille", "Nice", "Paris"], rows)
    truth = np.sin(2 * frame.a) + frame.b + np.tanh(3 * frame.c) + frame.d * frame.e / 2 + (frame.city == "Nice")
    return frame.assign(y=truth + rng.normal(0, noise, rows)), truth.to_numpy()


def train(frame, **options):
    return linserve.train(frame, **{"target": "y", "curves": True} | options)


def rmse(predicted, truth):
    return np.sqrt(np.mean(np.square(predicted - truth)))


def shapes(model):
    return {effect.term: effect.shape for effect in model.card.effects}


def pairs(model):
    return [effect.inputs for effect in model.card.effects if ":" in effect.term]


@pytest.fixture(scope="module")
def model():
    return train(table(0)[0])


def test_it_finds_each_shape_and_the_one_pair(model):
    rows, truth = table(1)
    assert rmse(model.predict(rows), truth) < 0.12
    found = shapes(model)
    assert [found[f"curve({name})"] for name in "abcf"] == ["other", "straight", "rising", "flat"]
    assert pairs(model) == [["d", "e"]]
    assert list(by_term(model)) == ["(intercept)"]


def test_importance_is_the_spread_of_a_contribution(model):
    frame = table(0)[0]
    explanation, importance = model.explain(frame), {e.term: e.importance for e in model.card.effects}
    assert explanation.baseline + sum(explanation.contributions.values()) == approx(model.predict(frame))
    assert explanation.baseline == approx(model.predict(frame).mean())
    assert importance["curve(a)"] == approx(explanation.contributions["a"].std())
    assert list(importance.values()) == sorted(importance.values(), reverse=True)


def test_the_band_covers_the_true_curve(model):
    parameters, frame = model.parameters, table(0)[0]
    knots = np.array(parameters.terms[0].parts[0].knots)
    errors = parameters.weights[: len(knots), 0] - (np.sin(2 * knots) - np.sin(2 * frame.a).mean())
    sizes = np.abs(errors / parameters.std_errors[: len(knots), 0])[1:-1]
    assert np.mean(sizes < 1.96) > 0.85
    assert sizes.mean() > 0.3


def test_a_stored_model_answers_alike_for_one_row_and_many(tmp_path):
    frame = with_gaps(table(0, 600)[0], ["a", "d", "city"], 0.05)
    fitted = train(frame, store=tmp_path)
    loaded = linserve.Store(tmp_path).load("default")
    assert loaded.card.effects == fitted.card.effects
    assert np.array_equal(loaded.parameters.std_errors, fitted.parameters.std_errors)
    one_by_one = np.concatenate([loaded.predict(frame[at : at + 1]) for at in range(40)])
    assert one_by_one == approx(fitted.predict(frame[:40]))


def test_pairs_limits_the_interactions():
    frame = table(0, 600)[0].assign(y=lambda f: f.y + f.a * f.f)
    assert [len(pairs(train(frame, pairs=most, test_size=0))) for most in (0, 1, "auto")] == [0, 1, 2]


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e40), (1e12, 1e-40)])
def test_units_change_no_prediction(x_unit, y_unit):
    frame = table(0, 400)[0]
    scaled = frame.assign(a=frame.a * x_unit, d=frame.d * x_unit, y=frame.y * y_unit)
    assert train(scaled).predict(scaled) / y_unit == approx(train(frame).predict(frame), abs=1e-3)


def test_a_line_without_noise_is_recovered():
    frame = table(0, 200)[0].assign(y=lambda f: 3 * f.a - f.b)
    assert train(frame).predict(frame.assign(a=2.5)) == approx(7.5 - frame.b, abs=1e-6)


def test_the_test_rows_change_nothing_in_the_fit_that_they_measure(model):
    frame, held = table(0)[0], held_out_rows(model)
    changed = frame.copy()
    changed.loc[held[::2], ["a", "y"]] = frame.loc[held[::2], ["a", "y"]] * 7 + 3
    kept = np.isin(model.sample.row, held[1::2])
    assert train(changed).sample.scores[kept] == approx(model.sample.scores[kept], abs=1e-9)


def test_far_off_inputs_and_outliers_give_ordinary_predictions():
    (frame, _), (rows, truth) = table(0), table(1)
    frame.loc[3, "b"], frame.loc[7, "y"] = 1e9, -1e7
    fitted = train(frame)
    assert rmse(fitted.predict(rows), truth) < 0.2
    assert np.abs(fitted.predict(rows.assign(a=1e12, b=-1e12, d=1e300))).max() < 10
    assert "target_outliers" in note_codes(fitted)


def test_effects_that_multiply_get_a_log_link_and_those_that_add_do_not():
    (frame, _), (rows, truth) = table(0), table(1)
    fitted = train(frame.assign(y=np.exp(frame.y / 2)))
    assert (fitted.card.algorithm, fitted.card.family.link.name) == ("linear", "log")
    assert rmse(np.log(fitted.predict(rows)), truth / 2) < 0.07
    assert fitted.card.metrics.train["cost"] == approx(fitted.card.metrics.train["rmse"] ** 2 / 2)
    far_off = rows.assign(a=0.8, b=1e9, c=1e9, d=1e9, e=1e9, city="Nice")[:3]
    assert [*fitted.predict(far_off), *fitted.predict(far_off[:1])] == approx([fitted.card.family.ceiling] * 4)
    mixed = pd.concat([far_off, rows[:3]])
    baseline, contributions = fitted.explain(mixed)
    assert baseline + sum(contributions.values()) == approx(np.log(fitted.predict(mixed)))
    assert fitted.card.family.ceiling == approx(2 * np.exp(frame.y.max() / 2), rel=0.23)
    assert train(frame.assign(y=frame.y - frame.y.min())).card.family.link.name == "identity"


@pytest.mark.parametrize("algorithm", ["poisson", "negative_binomial", "gamma", "tweedie"])
def test_a_log_link_family_finds_the_rate_beside_its_exposure(algorithm):
    (frame, truth), (rows, expected), rng = table(0), table(1), np.random.default_rng(2)
    frame["years"] = rng.uniform(1, 30, len(frame))
    amounts = frame.years * np.exp(truth / 2) * rng.gamma(10, 0.1, len(frame))
    fitted = train(
        frame.assign(y=amounts if algorithm == "gamma" else rng.poisson(amounts)), algorithm=algorithm, exposure="years"
    )
    assert rmse(np.log(fitted.predict(rows.assign(years=100)) / 100), expected / 2) < 0.15
    assert pairs(fitted) == [["d", "e"]]
    if algorithm == "negative_binomial":
        assert fitted.card.metrics.train["theta"] == approx(10, rel=0.25)


@pytest.mark.parametrize("classes", [2, 4])
def test_classes_come_near_their_true_probabilities(classes):
    def chances(frame, truth):
        odds = np.exp(np.column_stack([0 * truth, truth, frame.a**2 - 1, -truth])[:, :classes])
        return odds / odds.sum(axis=1, keepdims=True)

    (frame, truth), (rows, expected) = table(0, 3000), table(1)
    drawn = (np.random.default_rng(2).random((len(frame), 1)) > chances(frame, truth).cumsum(axis=1)).sum(axis=1)
    fitted = train(frame.assign(y=np.array(list("pqrs"))[drawn]), test_size=0)
    assert np.abs(fitted.predict_proba(rows) - chances(rows, expected)).mean() < 0.05


def test_precision_weights_favour_the_precise_rows_in_any_unit():
    (frame, truth), (rows, expected), rng = table(0), table(1), np.random.default_rng(2)
    spread = rng.choice([0.1, 5], len(frame))
    frame = frame.assign(y=truth + rng.normal(0, spread), w=spread**-2)
    predicted = train(frame, weights="w").predict(rows)
    assert rmse(predicted, expected) < 0.12
    assert train(frame.assign(w=frame.w * 1e6), weights="w").predict(rows) == approx(predicted, abs=0.01)


def test_a_classifiers_weights_may_be_counts_or_survey_weights():
    rng = np.random.default_rng(0)
    x = np.linspace(-3, 3, 40)
    chance = 1 / (1 + np.exp(-np.sin(x) / 2))
    wins = rng.binomial(5000, chance)
    counted = pd.DataFrame({"x": [*x, *x], "y": [1] * 40 + [0] * 40, "w": [*wins, *(5000 - wins)]})
    assert train(counted, weights="w", test_size=0).predict_proba(counted[:40])[:, 1] == approx(chance, abs=0.025)
    surveyed = table(0, 800)[0].assign(y=rng.integers(0, 2, 800), w=rng.uniform(500, 5000, 800))
    assert train(surveyed, weights="w").predict_proba(table(1)[0])[:, 1].std() < 0.06


@pytest.mark.parametrize("levels", [120, 3000])
def test_levels_are_shrunk_and_one_that_a_single_row_has_scores_as_unseen(levels):
    rng = np.random.default_rng(0)
    effects, shop, x = rng.normal(size=levels), rng.integers(0, levels, 4 * levels), rng.normal(size=4 * levels)
    frame = pd.DataFrame(
        {"shop": [f"s{each}" for each in shop], "x": x, "y": effects[shop] + x + rng.normal(size=len(x))}
    )
    frame.loc[len(frame)] = ["lone", 0.0, 6.0]
    fitted, seen = train(frame, features="shop,x"), frame[:-1].assign(x=0.0)
    raw_means = (frame.y - frame.x).groupby(frame.shop).transform("mean")[:-1]
    assert rmse(fitted.predict(seen), effects[shop]) < rmse(raw_means, effects[shop])
    with pytest.warns(UserWarning, match="not seen"):
        lone, unseen = fitted.predict([["lone", 0], ["new", 0]], unknown="average")
    assert lone == approx(unseen)


def test_a_date_gives_trend_season_weekday_and_hour_that_hold_in_the_future():
    at = pd.Series(pd.date_range("2020-01-01", "2022-09-01", freq="5h"))
    days, weekend = (at - at[0]).dt.days, at.dt.day_of_week >= 5
    truth = days / 300 + np.cos(2 * np.pi * days / 365.25) + weekend + ~weekend * at.dt.hour.isin([8, 17]) * 2
    frame = pd.DataFrame({"at": at, "y": truth - 5 + np.random.default_rng(0).normal(0, 0.3, len(at))})
    fitted = train(frame[:-800])
    assert set(shapes(fitted)) == {"curve(at)", "season(at)", "weekday(at)", "hour(at)", "weekday(at):hour(at)"}
    assert rmse(fitted.predict(frame[-800:]), truth[-800:] - 5) < 0.12


def test_inputs_that_only_tell_groups_apart_are_not_bent_to_fit_them():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(240), 30)
    frame = pd.DataFrame(rng.normal(size=(240, 3))[patient], columns=list("abc")).assign(patient=patient)
    frame = frame.assign(dose=(dose := rng.normal(size=len(frame))), y=np.abs(dose) + rng.normal(size=240)[patient])
    known, new = frame[patient < 40], frame[patient >= 40]
    grouped = train(known, group_by="patient")
    assert not pairs(grouped)
    assert shapes(grouped)["curve(dose)"] == "other"
    assert rmse(grouped.predict(new), new.y) < 0.9 * rmse(train(known, exclude="patient").predict(new), new.y)


@pytest.mark.parametrize("sampled_rows", [40_000, 1500])
def test_bands_allow_for_rows_of_one_group_erring_together(sampled_rows, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", sampled_rows)
    monkeypatch.setattr(sampling, "FEWEST_ROWS", sampled_rows)
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(200), 30)
    age, dose = rng.normal(size=200)[patient], rng.normal(size=len(patient))
    y = age + dose + rng.normal(size=200)[patient] + rng.normal(size=len(patient))
    frame = pd.DataFrame({"age": age, "dose": dose, "patient": patient, "y": y})
    parameters = train(frame, group_by="patient", test_size=0).parameters
    knots = parameters.terms[0].parts[0].knots
    assert parameters.std_errors[1, 0] / abs(knots[1] - age.mean()) == approx(((1 + 1 / 30) / 200) ** 0.5, rel=0.25)


@pytest.mark.parametrize("cpus", [1, 3])
def test_the_count_of_threads_changes_nothing(cpus, monkeypatch):
    frame = table(0, 1200)[0].assign(y=lambda f: np.exp(f.y / 2))
    usual = train(frame)
    monkeypatch.setattr(mapping, "usable_cpus", lambda: cpus)
    other = train(frame)
    assert np.array_equal(other.parameters.weights, usual.parameters.weights)
    assert other.card.metrics == usual.card.metrics


@pytest.mark.parametrize("target", ["y", "won"])
def test_a_table_larger_than_its_sample_is_fitted_on_every_row(target, monkeypatch):
    (frame, truth), (rows, _), rng = table(0, 12_000, noise=1), table(1), np.random.default_rng(2)
    frame["shop"], rows["shop"] = (
        np.char.add("s", rng.integers(0, 200, len(each)).astype(str)) for each in (frame, rows)
    )
    frame["won"] = truth + rng.logistic(size=len(frame)) > 4
    options = {"target": target, "features": "a,b,c,d,e,city,shop"}
    whole = train(frame, **options, test_size=0)
    monkeypatch.setattr(sampling, "MOST_ROWS", 2000)
    monkeypatch.setattr(sampling, "FEWEST_ROWS", 2000)
    streamed, part = train(frame, **options), train(frame[:2000], **options, test_size=0)
    costs = [linserve.evaluate(each, frame)["cost"] for each in (whole, streamed, part)]
    assert streamed.card.converged
    assert costs[1] - costs[0] < 0.3 * (costs[2] - costs[0])


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("y", [3.0, [1.0, 4.0, 2.0, 8.0, 5.0]])
def test_tiny_and_constant_tables_give_predictions_within_their_range(rows, y):
    frame = table(0, 5)[0].assign(y=y, f=1.0)[:rows]
    predicted = train(frame, features="a,b,f,city").predict(frame)
    assert (np.abs(predicted - frame.y.mean()) <= np.ptp(frame.y) + 1e-9).all()


def test_the_gain_from_curves_is_told_only_when_there_is_one(model):
    frame, _ = table(0)
    straight = train(frame, curves=False)
    gain = 1 - model.card.metrics.test["rmse"] / straight.card.metrics.test["rmse"]
    assert gain_from_curves(straight) == approx(gain, abs=0.06)
    assert gain_from_curves(model) is None
    assert gain_from_curves(train(frame.assign(y=frame.b + frame.f), exclude="f", curves=False)) is None


def test_the_gain_from_curves_counts_each_row_by_its_weight():
    rng = np.random.default_rng(0)
    x, is_bent = rng.normal(size=2000), np.arange(2000) % 2 == 0
    frame = pd.DataFrame({"x": x, "y": x + is_bent * x**2 + rng.normal(size=2000) / 2})
    gains = [
        gain_from_curves(linserve.train(frame.assign(w=np.where(is_bent, weight, 1.0)), target="y", weights="w"))
        for weight in (1e4, 1e-4)
    ]
    assert gains == [approx(1 - 0.5 / 1.5, abs=0.1), None]


def test_a_logged_target_and_a_proportion_take_curves():
    (frame, truth), (rows, expected) = table(0), table(1)
    logged = train(frame.assign(y=np.exp(frame.y)), target="log(y)")
    assert rmse(np.log(logged.predict(rows)), expected + 0.3**2 / 2) < 0.12
    shares = np.random.default_rng(2).binomial(50, 1 / (1 + np.exp(-truth))) / 50
    proportion = train(frame.assign(y=shares, trials=50), algorithm="logistic", weights="trials")
    assert rmse(proportion.predict(rows), 1 / (1 + np.exp(-expected))) < 0.025


def test_a_time_of_day_that_has_no_effect_does_no_harm():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2000, 400), "h")})
    frame["x"] = rng.normal(size=400)
    model = linserve.train(frame.assign(y=2 * frame.x + rng.normal(size=400)), target="y", curves=True)
    assert model.card.metrics.test["r2"] > 0.7


def test_a_lone_season_that_has_no_effect_is_flat():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 200), "D")})
    model = linserve.train(frame.assign(y=rng.normal(size=200)), target="y", features="season(day)")
    assert [effect.shape for effect in model.card.effects] == ["flat"]
    assert np.ptp(model.predict(frame)) < 0.1


@pytest.mark.parametrize("seed", range(2, 6))
def test_pairs_that_fit_repeated_subjects_exactly_do_not_overflow(seed):
    rng = np.random.default_rng(seed)
    subjects, subject = rng.normal(size=(90, 4)), rng.integers(0, 90, 900)
    X = np.column_stack([subjects[subject, :3], rng.normal(size=(900, 3)), rng.integers(0, 2, (90, 3))[subject]])
    model = linserve.train(X=X, y=subjects[subject, 3], curves=True, test_size=0)
    assert rmse(model.predict(X), subjects[subject, 3]) < 1e-4


@pytest.mark.parametrize("algorithm", ["linear", "poisson"])
def test_rows_that_carry_no_information_do_not_narrow_the_errors(algorithm):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 20))).add_prefix("x")
    options = {"features": ["curve(x0)", *frame.columns[1:]], "weights": "w", "algorithm": algorithm}
    frame = frame.assign(y=rng.poisson(50, 1000), w=np.where(frame.index < 40, 1, 1e-9))
    alone, padded = (train(rows, curves=False, test_size=0, **options) for rows in (frame[:40], frame))
    assert padded.card.coefficients[-1].std_error == approx(alone.card.coefficients[-1].std_error, rel=0.1)
