"""Where a training reads its rows and maps over them: here, or on a cluster."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from linserve.options import Reading
from linserve.tables import Source, open_source
from linserve.training.mapping import Mapper, ThreadMapper
from linserve.training.progress import Reporter

Opener = Callable[[Any, Reading], AbstractContextManager[Source]]


class Executor(NamedTuple):
    """`mapper` takes the blocks of the sources that `open` gives."""

    open: Opener
    mapper: Callable[[Reporter], AbstractContextManager[Mapper]]


LOCAL = Executor(open_source, ThreadMapper)
