import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from linserve.errors import Invalid
from linserve.model.prediction import PredictOptions, predict
from linserve.model.scoring.student import t_critical
from linserve.terms.inputs import UNSEEN
from tests.support.handmade import (
    AREA,
    CITY,
    FLOOR,
    GARDEN,
    ROOMS,
    design,
    every_kind,
    make_model,
    numeric_inputs,
    random_cells,
    term,
)

MODELS = {
    "numbers": make_model(numeric_inputs(37)),
    "categories": make_model([AREA, CITY, FLOOR]),
    "every kind": every_kind(),
    "two classes": every_kind(classes=["no", "yes"]),
    "three classes": every_kind(classes=[2, 5, 9]),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
@pytest.mark.parametrize("order", ["C", "F"])
def test_scores_equal_the_one_hot_product(model, order):
    cells = np.asarray(random_cells(model.card.inputs, 300, seed=1), order=order)
    cells.flags.writeable = False
    expected = model.parameters.intercept + design(model.predictor.encoding, cells) @ model.parameters.weights
    assert_allclose(model.predictor.scores(cells), expected, rtol=1e-12, atol=1e-12)


@each_model
def test_one_row_predicts_as_it_does_in_a_batch(model):
    cells = random_cells(model.card.inputs, 100, seed=2)
    batch, alone = predict(model, cells), [predict(model, row[None]) for row in cells]
    predictions = np.concatenate([one.predictions for one in alone])
    # Python's logarithms and powers may differ from numpy's in the last bit.
    if model.card.classes or all(
        term.plain_input or term.categories == (str(term),) for term in model.parameters.terms
    ):
        assert_array_equal(predictions, batch.predictions)
    else:
        assert_allclose(predictions, batch.predictions, rtol=0, atol=1e-13)
    assert_allclose(np.vstack([one.scores for one in alone]), batch.scores, atol=1e-12)
    if model.card.classes:
        assert_allclose(np.vstack([one.probabilities for one in alone]), batch.probabilities, atol=1e-14)


@each_model
def test_contributions_sum_to_the_score_and_average_zero_over_the_training_rows(model):
    answer = predict(model, random_cells(model.card.inputs, 200), PredictOptions(explain=True))
    assert_allclose(answer.baseline + answer.contributions.sum(axis=1), answer.scores, atol=1e-11)
    assert_allclose(answer.contributions.mean(axis=0), 0, atol=1e-11)


def test_an_interaction_is_shared_equally_by_its_inputs():
    model = make_model([AREA, ROOMS, CITY], [term(AREA, ROOMS), term(CITY)])
    answer = predict(model, np.array([[2.0, 7.0, 1.0]]), PredictOptions(explain=True))
    half = model.parameters.weights[0, 0] * (14 - model.parameters.means[0]) / 2
    assert_allclose(answer.contributions[0, :2, 0], [half, half])


def test_an_unseen_level_is_averaged_alone_and_its_partner_is_kept():
    model = make_model([AREA, CITY, GARDEN], [term(CITY), term(GARDEN), term(CITY, GARDEN), term(CITY, AREA)])
    share = model.parameters.shares[:3]
    for garden in (0, 1):
        each_city = model.predictor.scores(np.array([[3.0, city, garden] for city in range(3)]))
        assert_allclose(model.predictor.scores(np.array([[3.0, UNSEEN, garden]]))[0], share @ each_city)


def test_two_unseen_levels_score_at_the_training_mean():
    model = make_model([CITY, GARDEN], [term(CITY), term(GARDEN), term(CITY, GARDEN)])
    assert_allclose(model.predictor.scores(np.array([[UNSEEN, UNSEEN]]))[0], model.predictor.baseline)


@pytest.mark.parametrize("name", ["numbers", "categories", "every kind"])
def test_intervals_follow_the_stored_spread(name, monkeypatch):
    monkeypatch.setattr("linserve.model.scoring.predictor.LEVERAGE_BLOCK", 200)
    model = MODELS[name]
    interval_model, cells = model.parameters.interval_model, random_cells(model.card.inputs, 50, seed=3)
    whitened = (
        design(model.predictor.encoding, cells)[:, interval_model.slots] - interval_model.centres
    ) @ interval_model.inverse_factor
    half = stats.t.ppf(0.95, 17) * 1.5 * np.sqrt(1 + interval_model.base + (whitened**2).sum(axis=1))
    answer = predict(model, cells, PredictOptions(interval=0.9))
    assert_allclose(answer.intervals, np.column_stack([answer.predictions - half, answer.predictions + half]))


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 7, 15, 30, 101, 999, 2999, 3000, 10**5, 10**9])
def test_t_quantile_equals_scipys(degrees):
    for level in (0.01, 0.3, 0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 1 - 1e-6, 1 - 1e-12, 1 - 2**-53):
        assert t_critical(level, degrees) == pytest.approx(stats.t.isf((1 - level) / 2, degrees), rel=1e-9)
    assert t_critical(1e-300, degrees) == 0


def test_probabilities_keep_their_digits_at_both_ends():
    model = make_model([AREA], classes=[False, True])
    answer = predict(model, np.array([[-1e6], [-200.0], [0.0], [200.0], [1e6]]))
    assert_allclose(answer.probabilities, stats.logistic.cdf(answer.scores * [-1, 1]), rtol=1e-12)
    assert_array_equal(answer.predictions, answer.scores[:, 0] > 0)


def test_many_classes_take_the_softmax():
    model = MODELS["three classes"]
    answer = predict(model, random_cells(model.card.inputs, 50))
    assert_allclose(answer.probabilities.sum(axis=1), 1)
    assert_allclose(np.diff(np.log(answer.probabilities)), np.diff(answer.scores), atol=1e-9)
    assert_array_equal(answer.predictions, np.array([2, 5, 9])[answer.probabilities.argmax(axis=1)])


def test_threshold_moves_the_cut():
    model = make_model([AREA, ROOMS], classes=["no", "yes"])
    cells = random_cells(model.card.inputs, 200)
    moved = predict(model, cells, PredictOptions(threshold=0.6))
    assert_array_equal(moved.predictions == "yes", moved.probabilities[:, 1] > 0.6)
    assert [predict(model, row[None], PredictOptions(threshold=0.6)).predictions[0] for row in cells] == list(
        moved.predictions
    )
    assert (moved.predictions != predict(model, cells).predictions).any()


@pytest.mark.parametrize(
    ("model", "options", "code", "words"),
    [
        (MODELS["two classes"], PredictOptions(interval=0.9), "inapplicable_option", "classifier"),
        (make_model([AREA], algorithm="lasso"), PredictOptions(interval=0.9), "inapplicable_option", "again"),
        (MODELS["numbers"], PredictOptions(threshold=0.5), "inapplicable_option", "regression"),
        (MODELS["three classes"], PredictOptions(threshold=0.5), "inapplicable_option", "has 3"),
        (MODELS["numbers"], PredictOptions(interval=95), "invalid_option", "0.95"),
        (MODELS["two classes"], PredictOptions(threshold=np.nan), "invalid_option", "probability"),
    ],
)
def test_what_a_model_cannot_give_is_refused(model, options, code, words):
    with pytest.raises(Invalid, match=words) as caught:
        predict(model, random_cells(model.card.inputs, 2), options)
    assert caught.value.code == code


@pytest.mark.parametrize("classes", [None, ["a", "b"], ["a", "b", "c"]])
@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        ("area", np.nan, "missing_value"),
        ("city", np.nan, "missing_value"),
        ("city", np.inf, "not_finite"),
        ("age", -np.inf, "not_finite"),
        ("Rooms", 0, "out_of_domain"),
        ("Rooms", -3, "out_of_domain"),
        ("area", 1e200, "overflow"),
    ],
)
def test_a_row_without_a_finite_result_is_refused_with_its_cause(classes, rows, column, value, code):
    model = every_kind(classes=classes)
    cells = random_cells(model.card.inputs, rows)
    cells[-1, model.reader.names.index(column)] = value
    assert not np.isfinite(model.predictor.scores(cells)[-1]).any()
    with pytest.raises(Invalid) as caught:
        predict(model, cells)
    assert (caught.value.code, caught.value.row, caught.value.column) == (code, rows - 1, column)


def test_an_interval_that_overflows_is_refused():
    with pytest.raises(Invalid) as caught:
        predict(make_model([AREA, ROOMS]), np.array([[1.0, 2.0], [1.0, 1e200]]), PredictOptions(interval=0.9))
    assert (caught.value.code, caught.value.row, caught.value.column) == ("overflow", 1, "Rooms")
