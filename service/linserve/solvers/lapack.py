"""The routines of `scipy.linalg.lapack`, loaded without the rest of `scipy.linalg`.

Importing that package takes a sixth of a second, most of it for parts of numpy that no fit uses. The compiled module
behind it loads in a few milliseconds. That module is private, so the public one is used wherever it fails.
"""

import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import scipy

PRIVATE, PUBLIC = "scipy.linalg._flapack", "scipy.linalg.lapack"
ROUTINES = ("dgeqrf", "dpotrf", "dpotrs", "dpstrf", "dtpttr", "dtrtri", "dtrtrs", "dtrttp")


def _load() -> SimpleNamespace:
    with suppress(ImportError, AttributeError):
        return _routines_of(sys.modules.get(PRIVATE) or _load_alone(PRIVATE))
    return _routines_of(import_module(PUBLIC))


def _load_alone(name: str) -> ModuleType:
    spec = PathFinder.find_spec(name, [str(Path(scipy.__file__).with_name("linalg"))])
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(name)
    try:
        spec.loader.exec_module(module := module_from_spec(spec))
    finally:
        # SciPy then imports it in its own way, if it is ever asked to.
        sys.modules.pop(name, None)
    return module


def _routines_of(module: ModuleType) -> SimpleNamespace:
    return SimpleNamespace(**{name: getattr(module, name) for name in ROUTINES})


lapack = _load()
