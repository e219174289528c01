"""Limits read from made-up /proc and cgroup folders, laid out as each kind of host has them."""

import pytest

from linserve import cgroups
from linserve.cpus import available_cpus

V2 = "30 24 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "35 30 0:31 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "36 30 0:32 {root} {top}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "37 30 0:33 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
    "38 30 0:34 / {top}/unified rw - cgroup2 cgroup2 rw\n"
)


def files_of(version, group, cpus, memory):
    if version == V2:
        return {f"{group}/cpu.max": f"{cpus * 1000 if cpus else 'max'} 1000", f"{group}/memory.max": memory or "max"}
    return {
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": cpus * 1000 if cpus else -1,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 1000,
        f"memory/{group}/memory.limit_in_bytes": memory or 2**63 - 4096,
    }


@pytest.mark.parametrize("version", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("root", "own", "groups"),
    [
        pytest.param("/", "/", {".": (2, 500)}, id="container with its own namespace"),
        pytest.param("/docker/a1", "/docker/a1", {".": (2, 500)}, id="container with the host's paths"),
        pytest.param("/docker/a1", "/docker/a1/app", {".": (4, 500), "app": (2, 900)}, id="group inside a container"),
        pytest.param("/docker/a1", "/", {".": (2, 500)}, id="mounted before the namespace began"),
        pytest.param("/", "/a.slice/b:c", {"a.slice": (0, 0), "a.slice/b:c": (2, 500), "next": (1, 1)}, id="service"),
        pytest.param("/", "/job/step/task", {"job": (2, 500), "job/step/task": (0, 0)}, id="limit on a parent"),
    ],
)
def test_the_tightest_limit_on_the_process_is_found(tmp_path, version, root, own, groups):
    top = tmp_path / "cgroup mount"
    for group, limits in groups.items():
        for name, text in files_of(version, group, *limits).items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")
    memberships = f"0::{own}\n" if version == V2 else f"5:memory:{own}\n4:cpu,cpuacct:{own}\n3:cpuset:/\n0::/\n"
    (tmp_path / "cgroup").write_text(memberships)
    mounts = version.format(root=root, top=str(top).replace(" ", "\\040"))
    (tmp_path / "mountinfo").write_text("22 1 8:1 / / rw - ext4 /dev/root rw\n" + mounts)
    assert (cgroups.cpu_quota(tmp_path), cgroups.memory_limit(tmp_path)) == (2, 500)


def test_a_system_without_cgroups_has_no_limits(tmp_path):
    assert cgroups.cpu_quota(tmp_path) is cgroups.memory_limit(tmp_path) is None


def test_the_cpu_count_is_the_quota_rounded_up_and_at_most_the_cpus(monkeypatch):
    def count(quota):
        monkeypatch.setattr(cgroups, "cpu_quota", lambda: quota)
        return available_cpus()

    assert count(0.2) == 1 <= count(None) == count(10_000)
