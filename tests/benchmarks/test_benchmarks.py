"""The benchmarks judge honestly, and their rows that need no peer still run."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.harness.load import load
from benchmarks.harness.results import duration, line, versus
from benchmarks.harness.run import OURS, Failed, Run, agree, interleave
from benchmarks.harness.servers import serving
from benchmarks.harness.traffic import Request


@pytest.mark.parametrize(
    ("peers", "verdict"),
    [({"slow": 9, "best": 2}, "met"), ({"slow": 9, "best": 1.99}, "**missed**"), ({}, "not judged")],
)
def test_a_row_is_judged_by_its_best_peer(peers, verdict):
    assert f"| {verdict} |" in line(versus("work", {OURS: 1} | peers, duration, 2))


def test_rounds_alternate_and_a_peer_far_behind_sits_out():
    order = []
    costs = {OURS: iter([9, 1, 2]), "near": iter([4, 6, 5]), "far": iter([7])}
    measures = {name: lambda name=name: order.append(name) or next(costs[name]) for name in costs}
    assert interleave(measures, 3, peers=("near", "far")) == {OURS: 2, "near": 5, "far": 7}
    assert order == [OURS, "near", "far", "near", OURS, OURS, "near"]


@pytest.mark.parametrize("answer", [[1, 2.1], [1], [1, float("nan")]])
def test_another_answer_does_not_agree(answer):
    assert agree([1, 2.001], [1, 2], 0.01)
    assert not agree(answer, [1, 2], 0.01)


@pytest.mark.external
def test_refused_requests_fail_a_round(tmp_path):
    with ExitStack() as stack:
        run = Run(True, tmp_path, stack)
        with serving(run, OURS) as server, pytest.raises(Failed, match="refused or dropped"):
            load(run, server, Request("/predict", b'{"instances": [[1]]}'))


@pytest.mark.external
def test_rows_without_peers_run():
    command = [sys.executable, "-m", "benchmarks", "--quick", "limit", "drift", "small-train", "feedback-join"]
    table = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert all(work in table for work in ("an empty handler", "one pass", "without drift", "warm server", "Joining"))
