"""The loss by which the gate compares two models."""

import numpy as np
import pytest

import linserve
from linserve.store.promotion.losses import has_many_terms, loss_of, term_count


@pytest.mark.parametrize("algorithm", ["poisson", "gamma"])
def test_a_linear_models_negative_prediction_costs_what_its_distance_does(algorithm):
    X, y = [[0], [1], [2], [3], [4]], [1, 1, 2, 9, 30]
    linear, logged = (linserve.train(X=X, y=y, algorithm=each).card for each in ("linear", algorithm))
    for cards in (logged, linear), (linear, logged):
        assert loss_of(*cards).per_row(np.array([[-1.0], [3.0]]), np.ones(2)).tolist() == [2, 2]


def test_a_curve_counts_as_its_degrees_of_freedom():
    x = np.linspace(0, 12, 24)
    table = {"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(0, 0.02, len(x))}
    line, curve = (linserve.train(table, target="y", curves=curves).card for curves in (False, True))
    assert (term_count(line), has_many_terms(line)) == (1, False)
    assert 6 < term_count(curve) < len(x)
    assert has_many_terms(curve)
