"""The loss by which the gate compares two models."""

import numpy as np
import pytest

import linserve
from linserve.store.promotion.losses import loss_of


@pytest.mark.parametrize("algorithm", ["poisson", "gamma"])
def test_a_linear_models_negative_prediction_costs_what_its_distance_does(algorithm):
    X, y = [[0], [1], [2], [3], [4]], [1, 1, 2, 9, 30]
    linear, logged = (linserve.train(X=X, y=y, algorithm=each).card for each in ("linear", algorithm))
    for cards in (logged, linear), (linear, logged):
        assert loss_of(*cards).per_row(np.array([[-1.0], [3.0]]), np.ones(2)).tolist() == [2, 2]
