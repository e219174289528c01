"""Threads change no result, and training leaves the caller's process as it found it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

import linserve


def test_overlapping_trainings_give_blas_its_threads_back():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 10)), rng.normal(size=500)
    first_fits, second_fits, first_is_done = Event(), Event(), Event()

    def train(reached, awaited):
        def pause(progress):
            if progress.stage == "summarising":
                reached.set()
                assert awaited.wait(30)

        linserve.train(X=X, y=y, progress=pause)

    blas = ThreadpoolController().select(user_api="blas")
    before = [library["num_threads"] for library in blas.info()]
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(train, first_fits, second_fits)
        assert first_fits.wait(30)
        second = pool.submit(train, second_fits, first_is_done)
        first.result()
        first_is_done.set()
        second.result()
    assert [library["num_threads"] for library in blas.info()] == before


@pytest.mark.parametrize("noise", [1, 1e-6], ids=["cross-products", "summarised again by QR"])
def test_solving_the_trial_beside_the_stored_fit_changes_no_result(noise, monkeypatch):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 400))
    columns = {"a": a, "b": a + noise * b, "city": rng.choice(["Lyon", "Nice"], 400), "y": a + c}
    monkeypatch.setattr("linserve.training.fitting.SMALL", 0)
    in_turn = linserve.train(columns, target="y").card
    monkeypatch.setattr("linserve.training.fitting.SIDE_BY_SIDE_WORK", 0)
    at_once = linserve.train(columns, target="y").card
    assert (at_once.coefficients, at_once.metrics) == (in_turn.coefficients, in_turn.metrics)
