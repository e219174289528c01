import operator
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from linserve import cgroups
from linserve.errors import Busy, Invalid, LinserveError, TooLarge, Unavailable
from linserve.options import parse_options
from linserve.server.processes import memory
from linserve.server.processes.offload import Limits, offload, slots
from tests.support.server import eventually, is_gone


@pytest.fixture
def run_dir(tmp_path):
    before = set(psutil.Process().children())
    yield tmp_path
    for child in set(psutil.Process().children()) - before:
        with suppress(psutil.NoSuchProcess):
            child.kill()
        eventually(lambda child=child: not child.is_running())


def test_calls_share_one_warm_process_and_faults_keep_their_class(run_dir, capfd):
    pid = offload(run_dir, os.getpid)
    assert pid != os.getpid()
    assert offload(run_dir, bytes.upper, b"a" * 3_000_000) == b"A" * 3_000_000
    with pytest.raises(Invalid, match="Did you mean 'target'") as refusal:
        offload(run_dir, parse_options, {"traget": "y"})
    assert refusal.value.code == "unknown_option"
    with pytest.raises(LinserveError, match="unexpected ValueError") as crash:
        offload(run_dir, int, "a private cell")
    assert "private" not in str(crash.value) + capfd.readouterr().err
    assert offload(run_dir, os.getpid) == pid


def test_a_call_can_ask_its_caller_and_outlives_a_refusal(run_dir):
    ask = operator.methodcaller("__call__", {"traget": "y"})
    pid = offload(run_dir, os.getpid)
    assert offload(run_dir, ask, callback=lambda about: (about, os.getpid())) == ({"traget": "y"}, os.getpid())
    with pytest.raises(Invalid, match="Did you mean 'target'"):
        offload(run_dir, ask, callback=parse_options)
    assert offload(run_dir, os.getpid) == pid


def test_a_process_that_dies_or_overruns_is_replaced(run_dir):
    with pytest.raises(Unavailable, match="died"):
        offload(run_dir, os._exit, 1)
    with pytest.raises(TooLarge, match=r"after 0\.1 seconds"):
        offload(run_dir, time.sleep, 60, limits=Limits(call=0.1))
    os.kill(offload(run_dir, os.getpid), signal.SIGKILL)
    assert offload(run_dir, abs, -2) == 2


def test_an_idle_process_leaves_and_no_call_is_lost_to_its_leaving(run_dir):
    pid = offload(run_dir, os.getpid, limits=Limits(idle=0.01))
    eventually(lambda: is_gone(pid))
    assert [offload(run_dir, abs, -n, limits=Limits(idle=0.0001)) for n in range(4)] == [0, 1, 2, 3]


def test_callers_beyond_the_slots_wait_and_then_are_refused(run_dir):
    gates = [run_dir / f"gate-{n}" for n in range(slots())]
    for gate in gates:
        os.mkfifo(gate)
    with ThreadPoolExecutor(slots() + 1) as pool:
        calls = [pool.submit(offload, run_dir, gate.read_text) for gate in gates]
        writers = [gate.open("w") for gate in gates]
        with pytest.raises(Busy):
            offload(run_dir, abs, -1, limits=Limits(queue=0.05))
        patient = pool.submit(offload, run_dir, abs, -1)
        for writer in writers:
            with writer:
                writer.write("go")
        assert [call.result() for call in (*calls, patient)] == ["go"] * slots() + [1]


def test_a_call_that_takes_too_much_memory_is_stopped(run_dir, monkeypatch):
    monkeypatch.setattr("linserve.server.processes.offload._memory_share", lambda: memory.MIB)
    with pytest.raises(TooLarge, match="more than 1 MiB"):
        offload(run_dir, time.sleep, 60)


def test_a_run_folder_too_deep_for_a_socket_name_works(run_dir):
    deep = run_dir / ("d" * 200)
    deep.mkdir()
    assert offload(deep, abs, -3) == 3


def test_the_process_ends_with_the_one_that_started_it(run_dir):
    script = (
        "import os, pathlib, sys; from linserve.server.processes.offload import offload;"
        "print(offload(pathlib.Path(sys.argv[1]), os.getpid), flush=True); os.kill(os.getpid(), 9)"
    )
    pid = int(subprocess.run([sys.executable, "-c", script, run_dir], stdout=subprocess.PIPE, timeout=30).stdout)
    eventually(lambda: is_gone(pid))


def test_a_deleted_run_folder_is_made_again_and_private(run_dir):
    folder = run_dir / "run"
    folder.mkdir()
    assert offload(folder, abs, -1) == 1
    shutil.rmtree(folder)
    assert Path(offload(folder, tempfile.mkdtemp)).is_relative_to(folder)
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("kind", ["link", "open to all"])
def test_a_folder_that_has_taken_the_run_folders_place_is_not_used(run_dir, kind):
    (run_dir / "theirs").mkdir()
    if kind == "link":
        (run_dir / "run").symlink_to("theirs")
    else:
        (run_dir / "theirs").rename(run_dir / "run").chmod(0o777)
    with pytest.raises(Unavailable, match="no longer private"):
        offload(run_dir / "run", abs, -1)
    assert not list((run_dir / "run").iterdir())


@pytest.mark.parametrize(("limit", "left"), [(2000, 1416), (512, 256)])
def test_the_default_memory_limit_leaves_a_container_room_to_serve(monkeypatch, limit, left):
    monkeypatch.setattr(cgroups, "memory_limit", lambda: limit * memory.MIB)
    assert memory.default_limit(2) == left * memory.MIB


@pytest.mark.parametrize("limit", [None, 2**63 - 4096])
def test_without_a_container_limit_the_machine_sets_the_default(monkeypatch, limit):
    monkeypatch.setattr(cgroups, "memory_limit", lambda: limit)
    assert 0.49 < memory.default_limit(2) / psutil.virtual_memory().total < 0.9
