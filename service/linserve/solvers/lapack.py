"""The routines of `scipy.linalg.lapack`, loaded without the rest of `scipy.linalg`.

Importing that package takes a sixth of a second, most of it for parts of numpy that no fit uses. The compiled module
behind it loads in a few milliseconds.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import scipy

MODULE = "scipy.linalg._flapack"


def _load() -> Any:
    if MODULE in sys.modules:
        return sys.modules[MODULE]
    spec = PathFinder.find_spec(MODULE, [str(Path(scipy.__file__).with_name("linalg"))])
    if spec is None or spec.loader is None:
        # The module's name is SciPy's to change.
        return scipy.linalg.lapack
    spec.loader.exec_module(module := module_from_spec(spec))
    # SciPy then imports it in its own way, if it is ever asked to.
    sys.modules.pop(MODULE, None)
    return module


lapack = _load()
