"""Silencing scikit-learn's ConvergenceWarning from several threads at once."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

_lock, _ignoring, _callers = Lock(), ExitStack(), 0


@contextmanager
def ignoring_convergence() -> Iterator[None]:
    """The filters are the whole process's, so the first caller changes them and the last one restores them.

    With a `catch_warnings` each, the first to leave would let the others warn, and the last would leave its filter.
    """
    from sklearn.exceptions import ConvergenceWarning

    global _callers
    with _lock:
        if not _callers:
            _ignoring.enter_context(warnings.catch_warnings(action="ignore", category=ConvergenceWarning))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _ignoring.close()
