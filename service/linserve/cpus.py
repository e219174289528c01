"""How many CPUs this process may really use. A container's quota is invisible to `os.cpu_count`."""

import math
import os
from functools import cache

from linserve import cgroups

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def available_cpus() -> int:
    """The CPUs it may be scheduled on, or its cgroup's quota rounded up if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, math.ceil(cgroups.cpu_quota() or cpus))


# For sizing a pool on each call. The quota takes several file reads.
usable_cpus = cache(available_cpus)


def limit_threads(cpus: int) -> None:
    """Size the thread pools of libraries not yet imported, here and in child processes, unless the user has."""
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, str(cpus))
