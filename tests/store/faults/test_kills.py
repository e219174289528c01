"""kill -9 at random moments of training, storing, promoting and deleting. LINSERVE_SOAK=1 makes it 200 kills."""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from linserve.store import Store

KILLS = 200 if os.environ.get("LINSERVE_SOAK") == "1" else 6
WRITERS = 2


def kill_round(location, first, rng):
    """Let writers compete, kill each at a moment of its own, and return what each had said by then."""
    writers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.store.faults.victim", location, str(1000 * number)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=Path(__file__).parents[3],
        )
        for number in range(first, first + WRITERS)
    ]
    heard = dict.fromkeys(writers, b"")
    try:
        for writer in writers:
            assert b"ready" in writer.stdout.readline()
        for writer in writers:
            os.write(writer.stdin.fileno(), b"\n")
        # However slow the machine, there must be something to lose.
        while first == 1 and b"promoted" not in heard[writers[0]] and (line := writers[0].stdout.readline()):
            heard[writers[0]] += line
        for writer in writers:
            time.sleep(rng.uniform(0.02, 0.3))
            assert writer.poll() is None, "a writer failed by itself"
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
    return [[json.loads(line) for line in (heard[writer] + writer.communicate()[0]).splitlines()] for writer in writers]


class Ledger:
    """What the store has promised or shown so far. Each number must always mean the same slope."""

    def __init__(self):
        self.slopes, self.aliases, self.killed_while = {}, {}, Counter()
        self.acknowledged, self.kept, self.deleted = set(), set(), set()

    def hear(self, events):
        steps = [e["event"] for e in events if e["event"].endswith("ing")]
        self.killed_while[steps[-1] if steps else "starting"] += 1
        for event in events:
            kind, version = event["event"], event.get("version")
            if kind in ("stored", "deleting"):
                assert version not in self.acknowledged, "a number was given out twice"
                assert self.slopes.setdefault(version, event["slope"]) == event["slope"]
                self.acknowledged.add(version)
            if kind == "stored":
                self.kept.add(version)
            elif kind == "deleted":
                self.deleted.add(version)
            elif kind == "promoted":
                self.aliases[event["alias"]] = version

    def check(self, store, since):
        if not self.acknowledged:
            return 0
        state = store.state("m")
        assert self.kept <= set(state.versions), "an acknowledged version was lost"
        assert not self.deleted & set(state.versions), "a deleted version came back"
        assert set(state.aliases.values()) <= set(state.versions), "an alias dangles"
        assert all(state.aliases[alias] >= version for alias, version in self.aliases.items()), "a promotion was lost"
        for version in (version for version in state.versions if version > since):
            model = store.load(f"m@{version}")
            slope = round(model.predict([[1, 0, 0, 0, 0]])[0])
            assert slope == model.card.options["seed"] == self.slopes.setdefault(version, slope)
        return state.highest


@pytest.mark.slow
def test_kills_lose_nothing_show_nothing_partial_and_reuse_no_number(store):
    rng, ledger, checked = random.Random(0), Ledger(), 0
    for first in range(1, KILLS, WRITERS):
        for events in kill_round(store.location, first, rng):
            ledger.hear(events)
        checked = ledger.check(Store(store.location), since=checked)
    assert ledger.kept
    ledger.check(store, since=0)
    state = store.state("m")
    print(
        f"\n{KILLS} kills {dict(ledger.killed_while)}: {len(ledger.acknowledged)} versions acknowledged, "
        f"{len(state.versions)} visible, {len(store.backend.list('models/m/versions'))} objects"
    )
    # A prune removes only the objects whose numbers have been passed, and each writer may have left one.
    for _ in range(WRITERS):
        store.save(store.load(f"m@{state.versions[0]}"))
    store.prune("m", len(state.versions) + WRITERS)
    assert len(store.backend.list("models/m/versions")) == len(store.state("m").versions), "leftovers stayed"
