"""How much memory a child process holds, and how much it may hold."""

import psutil

from linserve import cgroups

MIB = 1 << 20
# Left free for each other process of the server.
RESERVE = 96 * MIB


def held_by(pid: int) -> int:
    """Resident bytes, less mapped files, which the kernel can drop at will. A process that has gone holds 0."""
    try:
        usage = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(usage.rss - getattr(usage, "shared", 0))


def default_limit(workers: int) -> int:
    """What the container or the machine has left beside the serving processes, and at least half of it all.

    A container that reaches its own limit is killed whole, predictions and all, so a job must stop sooner.
    """
    machine = int(psutil.virtual_memory().total)
    total = min(machine, cgroups.memory_limit() or machine)
    return max(total // 2, total * 9 // 10 - RESERVE * (workers + 2))
