"""Training leaves the caller's process as it found it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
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
