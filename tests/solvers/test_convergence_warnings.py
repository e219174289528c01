"""Fits that overlap in time neither show scikit-learn's warning nor leave it silenced."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import sklearn.linear_model
from sklearn.exceptions import ConvergenceWarning

from linserve.solvers.active_set import Quadratic
from linserve.solvers.elastic_net import FEW_TERMS, path
from linserve.solvers.system import Centred


def test_the_first_descent_to_start_may_end_first(monkeypatch):
    A = np.random.default_rng(0).normal(size=(2 * FEW_TERMS, FEW_TERMS + 1))
    descend, first_started, second_started = sklearn.linear_model.enet_path, Event(), Event()

    def in_turn(*args, **options):
        if first_started.is_set():
            second_started.set()
            first.result(60)
            warnings.warn("Objective did not converge.", ConvergenceWarning, stacklevel=1)
        else:
            first_started.set()
            second_started.wait(60)
        return descend(*args, **options)

    def fit():
        quadratic = Quadratic(Centred(A), A[:, 0].copy(), np.ones(A.shape[1]), np.linalg.norm(A, axis=0))
        return list(path(quadratic, 1.0, np.ones(1)))

    monkeypatch.setattr(sklearn.linear_model, "enet_path", in_turn)
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(1) as pool:
        before = list(warnings.filters)
        first = pool.submit(fit)
        first_started.wait(60)
        fit()
        assert warnings.filters == before
