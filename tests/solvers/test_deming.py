import numpy as np
import pytest
from msgspec.structs import astuple
from numpy.testing import assert_allclose

from linserve.errors import Invalid
from linserve.solvers.deming import fit_deming
from tests.support.arrays import batches_of


def points(seed, slope=1.3, rows=40):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(0, 10, rows)
    return truth + rng.normal(size=rows), 2 + slope * truth + rng.normal(size=rows)


def fit(x, y, ratio=1.0, shift=0.0, **layout):
    return np.array(astuple(fit_deming(batches_of(np.subtract(x, shift), y, **layout), ratio, shift)))


def principal_axis(x, y, ratio):
    """Deming's line is the first principal axis, once y is stretched to have the error of x."""
    run, rise = np.linalg.svd(np.column_stack([x - x.mean(), (y - y.mean()) * ratio**0.5]))[2][0]
    slope = rise / run / ratio**0.5
    return y.mean() - slope * x.mean(), slope


def refitted(x, y, ratio):
    lines = np.array([principal_axis(np.delete(x, row), np.delete(y, row), ratio) for row in range(len(x))])
    return [*principal_axis(x, y, ratio), *lines.std(axis=0) * (len(x) - 1) ** 0.5]


@pytest.mark.parametrize("ratio", [0.01, 1, 4])
@pytest.mark.parametrize("slope", [-2, 0, 1.3])
def test_the_line_and_its_errors_match_a_refit_without_each_row(slope, ratio):
    x, y = points(0, slope)
    assert_allclose(fit(x, y, ratio, shift=4, block=7), refitted(x, y, ratio), rtol=1e-9)


def test_one_far_point_does_not_spoil_the_errors():
    x, y = points(1)
    x[3], y[3] = 1e9, 2e9
    assert_allclose(fit(x, y, block=7), refitted(x, y, 1), rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-8, 1e200])
def test_units_change_only_the_intercept(unit):
    x, y = points(2)
    assert_allclose(fit(x * unit, y * unit), fit(x, y) * [unit, 1, unit, 1], rtol=1e-11)


def test_offsets_change_no_slope():
    x, y = (np.round(values * 64) / 64 for values in points(3))
    assert_allclose(fit(x + 2**40, y + 2**30, shift=2**40)[1::2], fit(x, y)[1::2], rtol=1e-6)


def test_a_nearly_flat_line_keeps_its_digits():
    x, y = points(4)
    assert fit(x, y * 1e-12)[1] == pytest.approx(np.polyfit(x, y, 1)[0] * 1e-12, rel=1e-12, abs=0)


def test_a_constant_target_gives_a_flat_line():
    assert_allclose(fit([1, 2, 4, 7], [19.99] * 4), [19.99, 0, 0, 0])


def test_a_weight_of_two_is_a_repeated_row():
    x, y = points(5)
    counts = np.arange(40) % 3 + 1
    assert_allclose(fit(x, y, weights=counts.astype(float))[:2], fit(x.repeat(counts), y.repeat(counts))[:2])


@pytest.mark.parametrize(
    ("x", "y"), [([0.1, 0.2, 0.3], [5, 1, 5]), ([3, 3, 3], [1, 2, 3]), ([0, 0, 1, 1], [0, 1, 0, 1])]
)
def test_a_vertical_or_round_cloud_is_refused(x, y):
    with pytest.raises(Invalid, match="no slope"):
        fit(x, y)


@pytest.mark.parametrize(("x", "y"), [([1, 2], [1, 3]), ([1, 1, 1, 5], [1, 2, 3, 9])])
def test_there_are_no_errors_when_one_row_holds_up_the_line(x, y):
    assert list(fit(x, y)[2:]) == [None, None]
