"""Nothing on a card gives one row's target away."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import linserve


@pytest.mark.parametrize("top", [4321.0, 7_654_321.0])
@pytest.mark.parametrize("options", [{}, {"algorithm": "gamma"}, {"algorithm": "huber"}, {"curves": True}], ids=str)
def test_no_figure_follows_from_the_largest_target_alone(options, top):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(0, 2, 300), "b": rng.uniform(0, 2, 300)})
    frame["pay"] = 50 * np.exp(frame.a + frame.b + rng.normal(0, 0.1, 300))
    frame.loc[5, "pay"] = top
    model = linserve.train(frame, target="pay", **options)
    card = model.card.to_dict()
    del card["provenance"]
    figures = np.array(re.findall(r"[0-9]+\.?[0-9]*(?:e[+-][0-9]+)?", json.dumps(card)), float)
    second, error = frame.pay.nlargest(2).min(), abs(top - model.predict(frame[5:6]).item())
    for secret in top, second, 2 * top, 2 * second, error:
        assert np.abs(figures / secret - 1).min() > 1e-5
