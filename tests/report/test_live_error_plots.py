"""The plots of live error by day."""

import math

import pytest

from linserve.feedback.report import Performance, Period, VersionPerformance
from linserve.report.plots.live_error import draw_live_error


@pytest.mark.parametrize(("r2", "is_drawn"), [([None, math.nan], False), ([None, 0.5], True)])
def test_a_metric_is_drawn_only_if_some_day_has_a_value(r2, is_drawn):
    version = VersionPerformance(1, 2, {"rmse": 1.0, "r2": 0.5}, {}, "test", None)
    periods = [Period(f"2024-03-0{day}", 1, 1, {"rmse": 1.0, "r2": value}) for day, value in enumerate(r2, 1)]
    names = {plot.name for plot in draw_live_error(Performance("houses", "", [version], periods))}
    assert names == ({"live-rmse", "live-r2"} if is_drawn else {"live-rmse"})
