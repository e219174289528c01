"""What training decides for the user, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

import linserve
from tests.support.problems import mixed_table, note_codes

FRAME = mixed_table(0, 100)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"target": None}, "missing_option", "target"),
        ({"target": "yy"}, "unknown_column", "Did you mean 'y'"),
        ({"features": "a,log(cty)"}, "unknown_column", "Did you mean 'city'"),
        *(({"features": text}, "unknown_column", "separated by commas") for text in ("a+b", "a**2", "sqrt(a)", "-1")),
        ({"features": "log(city)"}, "bad_term", "holds categories"),
        ({"features": "log(c)"}, "out_of_domain", "above 0"),
        ({"features": "a,y"}, "invalid_option", "both the target and a feature"),
        ({"features": "a", "exclude": "a"}, "invalid_option", "both a feature and excluded"),
        ({"weights": "c"}, "negative_weight", "row"),
        ({"alpha": 1}, "inapplicable_option", "ridge"),
        ({"algorithm": "lasso", "l1_ratio": 0.3}, "inapplicable_option", "elastic_net"),
        ({"algorithm": "ridge", "alpha": 1e300}, "invalid_option", "at most"),
        ({"epochs": 5}, "inapplicable_option", "solver"),
        ({"algorithm": "deming", "features": "a,b"}, "invalid_option", "one numeric feature"),
        ({"algorithm": "deming", "features": "a", "intercept": 0}, "inapplicable_option", "intercept"),
        ({"algorithm": "logistic"}, "too_many_classes", "linear"),
        ({"target": "grade", "algorithm": "ridge"}, "target_not_numeric", "logistic"),
        ({"features": "a,city", "max_terms": 3}, "too_many_terms", "'city' has 4"),
        ({"test_size": 0.3, "test_data": FRAME}, "invalid_option", "not both"),
        ({"append": True}, "missing_option", "store"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(options, code, words):
    with pytest.raises(linserve.LinserveError) as raised:
        linserve.train(FRAME, **{"target": "y", **options})
    assert raised.value.code == code
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ({"x": [1.5, 1.5, 1.5], "y": [1, 2, 4]}, "no_usable_columns"),
        ({"x": [1.5, 2, 4], "y": ["yes"] * 3}, "one_class"),
        ({"x": [1.5, 2, 4], "y": [True] * 3}, "one_class"),
        ({"x": [1.5, 2, 4], "y": [False] * 3}, "one_class"),
        ({"x": [1.5, 2, 4], "y": [None] * 3}, "no_rows"),
        ({"x": [1e-170, 2e-170, 4e-170], "y": [1, 2, 4]}, "underflow"),
        ({"x": [1.5, 2, 4], "y": [1e-170, 3e-170, 4e-170]}, "underflow"),
        ({"x": [1e200, 2e200, 4e200], "y": [1, 2, 4]}, "overflow"),
        ({"u": [1.5, 2, 4], "v": [3.5, 1, 2], "w": [7.5, 9, 1], "y": [1, 2, 4]}, "too_few_rows"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(columns, code):
    with pytest.raises(linserve.LinserveError) as raised:
        linserve.train(columns, target="y")
    assert raised.value.code == code


@pytest.mark.parametrize(("gaps", "used", "note"), [(10, 90, "rows_dropped"), (11, 100, "missing_imputed")])
def test_auto_drops_up_to_a_tenth_of_the_rows_and_else_imputes(gaps, used, note):
    model = linserve.train(FRAME.assign(a=FRAME.a.mask(FRAME.index < gaps)), target="y", features="a,b")
    assert model.card.rows.used == used
    assert note_codes(model) == [note]
    assert f"'a' ({gaps})" in model.card.notes[0].message
    assert [column.imputed for column in model.card.inputs] == [True, False]


def test_a_level_that_occurs_only_in_dropped_rows_is_accepted_but_has_no_coefficient():
    frame = FRAME.copy()
    frame.loc[0, ["city", "y"]] = "Arles", np.nan
    model = linserve.train(frame, target="y", features="city")
    assert model.card.inputs[0].levels == ("Arles", "Lille", "Lyon", "Nice", "Paris")
    assert [c.term for c in model.card.coefficients] == ["(intercept)", "city=Lyon", "city=Nice", "city=Paris"]
    assert note_codes(model) == ["rows_without_target"]


def test_notes_that_differ_only_in_their_column_become_one():
    frame = FRAME[["a", "y"]].assign(p=1, q=2, r=3, s=4, id=range(100))
    constants, identifier = linserve.train(frame, target="y").card.notes
    assert constants.message == "'p' was left out: it is constant. The same goes for 'q', 'r', 's'."
    assert (constants.column, identifier.column) == (None, "id")


def test_a_target_with_few_whole_values_is_a_regression_with_a_note():
    model = linserve.train(FRAME.assign(y=FRAME.y.round().clip(8, 11)), target="y", features="a")
    assert (model.card.algorithm, note_codes(model)) == ("linear", ["few_target_values"])


def test_categorical_turns_numbers_into_levels():
    frame = pd.DataFrame({"floor": [1, 2, 10, 1, 2, 10], "y": [1, 2, 4, 1.5, 2.5, 4.5]})
    model = linserve.train(frame, target="y", categorical="floor")
    assert [c.term for c in model.card.coefficients] == ["(intercept)", "floor=2", "floor=10"]


@pytest.mark.parametrize("options", [{}, {"algorithm": "elastic_net"}, {"algorithm": "deming", "features": "a"}])
def test_the_resolved_options_train_the_same_model_again(options):
    model = linserve.train(FRAME, **{"target": "y", "features": "a*kind,log(b)", **options})
    again = linserve.train(FRAME, **model.card.options)
    assert again.predict(FRAME) == pytest.approx(model.predict(FRAME))


@pytest.mark.parametrize(
    ("options", "unused"),
    [
        ({"l1_ratio": 1}, ["l1_ratio"]),
        ({"alpha": 0.1, "l1_ratio": 1, "folds": 3, "confidence": 0.9}, ["folds", "confidence"]),
        ({"confidence": 0.9}, []),
    ],
)
def test_an_option_that_alpha_leaves_unused_is_named_in_a_note(options, unused):
    notes = linserve.train(FRAME, target="won", features="a", **options).card.notes
    assert [note.message.split()[0] for note in notes if note.code == "option_unused"] == unused


@pytest.mark.parametrize(("noise", "is_perfect"), [(0, True), (1e-11, False)])
def test_a_perfect_fit_warns_that_its_tests_are_of_rounding_error(noise, is_perfect):
    model = linserve.train(FRAME.assign(y=0.3 * FRAME.a + 1 + noise * FRAME.b), target="y", features="a,c")
    assert ("perfect_fit" in note_codes(model)) == is_perfect
