"""The gate on a large table whose signal is too weak to show in a version's sample."""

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
