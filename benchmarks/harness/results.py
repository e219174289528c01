"""A row's result, its verdict, and the Markdown that holds them."""

import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness.run import OURS, Run

HEAD = "| Work | linserve | Beside | Ratio | Target | Result | Notes |\n" + "| --- " * 7 + "|"


@dataclass
class Result:
    """`met` is None where there is no target, or no peer to judge it by."""

    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    notes: Sequence[str] = ()
    failed: bool = False

    @property
    def verdict(self) -> str:
        if self.failed:
            return "**failed**"
        if self.met is None:
            return "not judged" if self.target else ""
        return "met" if self.met else "**missed**"


def versus(
    work: str, costs: Mapping[str, float], show: Callable[[float], str], target: float, notes: Sequence[str] = ()
) -> Result:
    """Ours against the best of the others. Less cost is better, and so is a higher ratio."""
    ours = costs[OURS]
    peers = sorted((name for name in costs if name != OURS), key=costs.__getitem__)
    if not peers:
        return Result(work, show(ours), "no peer ran", target=f"{target:g}x", notes=notes)
    best, *others = (f"{name} {show(costs[name])}" for name in peers)
    ratio = costs[peers[0]] / ours
    return Result(work, show(ours), best, times(ratio), f"{target:g}x", ratio >= target, [*others, *notes])


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def rate(seconds_each: float) -> str:
    return f"{1 / seconds_each:,.0f}/s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def line(result: Result) -> str:
    notes = " ".join("; ".join(result.notes).replace("|", "/").split())
    cells = (result.work, result.ours, result.beside, result.ratio, result.target, result.verdict, notes)
    return f"| {' | '.join(cells)} |"


def document(run: Run, results: Sequence[Result], names: Sequence[str]) -> str:
    command = " ".join(["python -m benchmarks", *["--quick"] * run.quick, *names])
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ours = [f"{name} {version(name)}" for name in ("linserve", "numpy", "polars", "gunicorn", "uvicorn")]
    facts = [
        f"Command: `{command}`" + (", whose sizes are too small for its figures to count" if run.quick else ""),
        f"Machine: {processor[1] if processor else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux; load average {run.load:.1f} at the start",
        f"Versions: Python {platform.python_version()}, {', '.join(ours)}",
        *([f"Peers: {', '.join(sorted(run.versions))}"] if run.versions else []),
    ]
    return "\n".join([HEAD, *map(line, results), "", *(f"- {fact}" for fact in facts)])
