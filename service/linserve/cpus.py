"""How many CPUs this process may really use. A container's quota is invisible to `os.cpu_count`."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def available_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs it may be scheduled on, or its cgroup's quota rounded up if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Version 2 of cgroups keeps both figures in one file, version 1 in two. No quota reads "max" or -1.
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
            if quota > 0:
                return min(cpus, math.ceil(quota / period))
    return cpus


# For sizing a pool on each call. The quota takes several file reads.
usable_cpus = cache(available_cpus)


def limit_threads(cpus: int) -> None:
    """Size the thread pools of libraries not yet imported, here and in child processes, unless the user has."""
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, str(cpus))
