"""The CPU and memory limits of this process's control group, in cgroups v1 or v2.

A container usually sees its own group at the top of the mount. A systemd service, a batch job or a container that
shares the host's view lies deeper, and each group above it limits it too.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")


def cpu_quota(proc: Path = PROC) -> float | None:
    """How many CPUs' worth of time it may use, if that is limited."""
    found = _figures(proc, "cpu", v1=["cpu.cfs_quota_us", "cpu.cfs_period_us"], v2=["cpu.max"])
    return min((quota / period for quota, period in found), default=None)


def memory_limit(proc: Path = PROC) -> int | None:
    """The bytes at which the kernel kills it. Where there is no limit, v1 gives a number beyond any machine's."""
    found = _figures(proc, "memory", v1=["memory.limit_in_bytes"], v2=["memory.max"])
    return min((limit for (limit,) in found), default=None)


def _figures(proc: Path, controller: str, v1: list[str], v2: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets a limit. One that does not has "max", -1 or no file."""
    for folder, is_v2 in _groups(proc, controller):
        with suppress(OSError):
            words = " ".join((folder / name).read_text() for name in (v2 if is_v2 else v1)).split()
            if words and all(map(str.isdecimal, words)):
                yield list(map(int, words))


def _groups(proc: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of the process's group and of those above it, each with whether it is v2's. See cgroups(7)."""
    # A line is "id:controllers:path", and v2's has no controllers.
    memberships = (line.split(":", 2) for line in _lines(proc / "cgroup"))
    own = {name: PurePosixPath(path) for _, names, path in memberships for name in names.split(",")}
    for line in _lines(proc / "mountinfo"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        is_v2 = system[0] == "cgroup2"
        if is_v2 or (system[0] == "cgroup" and controller in system[-1].split(",")):
            root, mount_point = map(_unescaped, mount[3:5])
            group = own.get("" if is_v2 else controller, PurePosixPath())
            below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from ((Path(mount_point, level), is_v2) for level in (below, *below.parents))


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").split("\n")[:-1]
    return []


def _unescaped(path: str) -> str:
    """mountinfo writes a space or a backslash as a backslash and three octal digits."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)
