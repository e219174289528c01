"""Holding BLAS to one thread, for work that is too small for more or that fills the cores already."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_LIMITING = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so only the first caller sets it: a second would later restore it to 1."""
    if not _LIMITING.acquire(blocking=False):
        yield
        return
    limited = []
    try:
        for library in _blas():
            limited.append((library, library.get_num_threads()))
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in limited:
            library.set_num_threads(threads)
        _LIMITING.release()


@cache
def _blas() -> Any:
    # SciPy brings a BLAS of its own, and only those that are loaded can be found.
    import_module("linserve.solvers.lapack")
    return ThreadpoolController().select(user_api="blas").lib_controllers
