import numpy as np
import pandas as pd
import pytest

import linserve

X = np.random.default_rng(0).normal(size=(400, 300))
CARD = linserve.train(X=X, y=X[:, 0] + X[:, 1] ** 2).card


def test_its_repr_is_one_line():
    assert repr(CARD).startswith("<Card default: linear, y from x1, x2, x3, x4, x5 and 295 more; 400 rows")
    assert len(repr(CARD)) < 120


def test_it_reads_as_its_json_does():
    document = CARD.to_dict()
    assert list(CARD) == list(document)
    assert CARD.metrics["test"] == CARD["metrics"].get("test") == document["metrics"]["test"]
    assert dict(CARD.rows) == document["rows"]
    assert dict(CARD["coefficients"][1]) == document["coefficients"][1]
    assert CARD["inputs"][0]["name"] == "x1"
    assert "train" in CARD.metrics
    assert pd.DataFrame(map(dict, CARD.coefficients)).shape == (301, 7)


def test_a_misspelt_key_gets_a_suggestion():
    with pytest.raises(KeyError, match="Did you mean 'test'"):
        CARD.metrics["tests"]
