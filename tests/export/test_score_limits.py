"""An export of a model whose effects multiply stops where the model does."""

import pandas as pd
import pytest

import linserve
from tests.export.engines import assert_agrees, columns_of
from tests.support.problems import multiplying_table


@pytest.mark.parametrize("options", [{}, {"algorithm": "poisson", "exposure": "years"}, {"target": "log(y)"}], ids=str)
def test_far_off_inputs_stop_at_the_limits(engine, options):
    frame = multiplying_table()
    model = linserve.train(frame, **{"target": "y"} | options, curves=True, test_size=0)
    far_off = [frame[:3].assign(**dict.fromkeys("abcdef", value)) for value in (1e9, -1e9, float("nan"))]
    assert model.predict(far_off[0]).max() < 30 * frame.y.max()
    assert_agrees(engine, model, columns_of(pd.concat([frame[:5], *far_off]).drop(columns="y")), refused=3)
