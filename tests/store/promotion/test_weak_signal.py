"""The gate on tables whose signal is too weak to show in a version's sample, or shows only with its weights."""

import numpy as np
import pytest

import linserve
from linserve.store.promotion.quality import shortfall

TARGETS = {
    "r2 of 0.01": lambda x, rng: 0.1 * x + rng.normal(size=len(x)),
    "one row in 500": lambda x, rng: (rng.logistic(1.3 * x - 7) > 0).astype(int),
}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_shuffled_target_is_held_back_and_fresh_rows_are_not(target):
    rng = np.random.default_rng(0)
    tables = [(X, target(X[:, 0], rng)) for X in rng.normal(size=(4, 50_000, 2))]
    live, *fresh = (linserve.train(X=X, y=y) for X, y in tables)
    assert [shortfall(model, live) for model in fresh] == [None] * 3
    assert all(shortfall(linserve.train(X=X, y=rng.permutation(y)), live) for X, y in tables)


def test_the_gate_weights_rows_as_the_fit_does(tmp_path):
    def train(seed, spoiled=lambda y: y):
        rng = np.random.default_rng(seed)
        x, weights = rng.normal(size=600), rng.choice([1, 1e4], 600)
        y = x + 30 * rng.normal(size=600) / np.sqrt(weights)
        return linserve.train({"x": x, "w": weights, "y": spoiled(y)}, target="y", weights="w", store=tmp_path).card

    assert all(train(seed).live for seed in range(5))
    assert not train(5, np.random.default_rng(0).permutation).live
    assert not train(6, np.negative).live
