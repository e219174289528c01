"""What the rows of one run share, and the way that contenders take turns."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

OURS = "linserve"
# After the first round, a peer that takes this many times the best peer's time sits out.
LAGGING = 1.5


class Failed(Exception):
    """A wrong answer, a refused request or a crash of ours. The row has no figure, and the run fails."""


class Unavailable(Failed):
    """A program could not be installed or run. When it is a peer, the row says so and goes on without it."""


@dataclass
class Run:
    """`stack` closes, and `folder` goes, when the run ends. `versions` gathers those of the peers that took part."""

    quick: bool
    folder: Path
    stack: ExitStack
    versions: set[str] = field(default_factory=set)
    load: float = field(default_factory=lambda: os.getloadavg()[0])
    _made: dict[Any, Any] = field(default_factory=dict)

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 3

    def rows(self, count: int, fewest: int = 0) -> int:
        return min(count, max(count // 100, fewest, 500)) if self.quick else count

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.folder))

    def once(self, make: Callable[..., T], *arguments: Any) -> T:
        """`make(run, *arguments)`, kept for later rows. So is its being unavailable."""
        key = (make, arguments)
        if key not in self._made:
            try:
                self._made[key] = make(self, *arguments)
            except Unavailable as error:
                self._made[key] = error
        if isinstance(self._made[key], Unavailable):
            raise self._made[key]
        return self._made[key]


def interleave(
    measures: Mapping[str, Callable[[], T]], rounds: int, peers: Collection[str] = (), time: Callable = lambda x: x
) -> dict[str, T]:
    """Each contender's median round by `time`. They take turns, so a slow spell of the machine falls on all."""
    taken = {name: [measure()] for name, measure in measures.items()}
    best = min((time(taken[name][0]) for name in peers), default=0)
    order = [name for name in measures if name not in peers or time(taken[name][0]) <= LAGGING * best]
    for _ in range(rounds - 1):
        order.reverse()
        for name in order:
            taken[name].append(measures[name]())
    return {name: sorted(samples, key=time)[len(samples) // 2] for name, samples in taken.items()}


def agree(answer: Any, expected: Any, tolerance: float) -> bool:
    """Whether the root mean square of the difference is within `tolerance` of the expected figures' own."""
    answer, expected = np.ravel(answer), np.ravel(expected)
    return answer.shape == expected.shape and np.linalg.norm(answer - expected) <= tolerance * np.linalg.norm(expected)
