"""One wild outcome does not silence the alarm."""

import numpy as np
import polars as pl
import pytest

from linserve.errors import Invalid
from linserve.feedback.archive import times_column
from linserve.store.traffic import OUTCOMES, now
from tests.feedback.support import archive_of, sales


def with_outcomes(traffic, shift):
    traffic.feedback(sales(500, seed=1, shift=shift).with_columns(id=np.arange(500)))


@pytest.mark.parametrize("wild", [800, 3_000])
@pytest.mark.parametrize(("shift", "is_worse"), [(0, False), (20, True)])
def test_the_verdict_rests_on_the_other_rows(traffic, wild, shift, is_worse):
    with_outcomes(traffic, shift)
    traffic.feedback(ids=[7], actuals=[wild])

    recent = traffic.performance().versions[0].recent

    assert recent.clearly_worse is is_worse
    assert recent.low <= recent.ratio


def test_an_outcome_that_would_overflow_is_refused_with_its_row(traffic):
    with pytest.raises(Invalid, match=r"[Rr]ow 1.*-1e\+308, which is too large"):
        traffic.feedback(ids=[1, 2], actuals=[300, -1e308])

    assert traffic.performance().outcomes == 0


def test_a_stored_outcome_that_overflows_raises_the_alarm(traffic):
    with_outcomes(traffic, shift=0)
    stored = {"id": ["7"], "actual": [1e308], "received": times_column(np.array([now()]))}
    archive_of(traffic).write(OUTCOMES, pl.DataFrame(stored))

    version = traffic.performance().versions[0]

    assert version.metrics["rmse"] is None
    assert version.recent.clearly_worse
