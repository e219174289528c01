"""A large plain fit gives SciPy's answers without waiting for SciPy's packages to load."""

import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
from scipy import linalg, stats

from linserve.solvers import lapack
from linserve.solvers.inference import MANY_DEGREES, wald
from linserve.training.methods.additive.lack_of_fit import shows_lack_of_fit


@pytest.mark.parametrize("degrees", [MANY_DEGREES - 1, MANY_DEGREES, 10**9, np.inf])
def test_p_values_and_intervals_are_those_of_students_t(degrees):
    t = np.array([0, 1e-3, -0.7, 2, -6, 20, 36, np.inf, np.nan])
    _, _, p_value, _, high = wald(t, np.ones(len(t)), degrees, 0.999)
    np.testing.assert_allclose(p_value, 2 * stats.t.sf(np.abs(t), degrees), rtol=1e-10)
    assert high[0] == pytest.approx(stats.t.isf(0.0005, degrees), rel=1e-12)


@pytest.mark.parametrize("pattern", [lambda X: np.abs(X[:, 3]), lambda X: X[:, 0] * X[:, 5], lambda X: X[:, 1] > 1.5])
def test_a_pattern_in_the_residuals_is_seen_and_noise_seldom_is(pattern):
    random = np.random.default_rng(0)
    X, noises = random.normal(size=(1000, 8)), random.normal(size=(20, 1000, 1))
    signal = 0.35 * stats.zscore(pattern(X).astype(float))[:, None]
    assert all(shows_lack_of_fit(X, noise + signal) for noise in noises[:5])
    assert sum(shows_lack_of_fit(X, noise - noise.mean()) for noise in noises) <= 12


@pytest.mark.parametrize("fault", ["renamed", "emptied", "unloadable"])
def test_the_public_lapack_stands_in_for_a_private_one_that_has_changed(fault, monkeypatch, tmp_path):
    monkeypatch.setattr(lapack, "PRIVATE", "scipy.linalg._changed")
    if fault == "emptied":
        monkeypatch.setitem(sys.modules, lapack.PRIVATE, ModuleType(lapack.PRIVATE))
    if fault == "unloadable":
        (tmp_path / "linalg").mkdir()
        (tmp_path / "linalg" / "_changed.py").write_text("raise ImportError")
        monkeypatch.setattr(lapack.scipy, "__file__", str(tmp_path / "__init__.py"))
    assert lapack._load().dpotrf is linalg.lapack.dpotrf


@pytest.mark.slow
def test_scipy_linalg_is_not_needed_and_still_works_afterwards():
    program = """
import sys, numpy as np, linserve
X = np.random.default_rng(0).normal(size=(150_000, 3))
linserve.train(X=X[:, 1:], y=X.sum(axis=1))
print(sorted({"scipy.linalg", "scipy.special", "scipy.sparse"} & set(sys.modules)))
import scipy.linalg
print(scipy.linalg.cholesky([[4.0]]), scipy.linalg._flapack.dpotrf([[9.0]])[0])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (result.stdout, result.stderr) == ("[]\n[[2.]] [[3.]]\n", "")
