"""`append` through the store: every acknowledged row is counted once, or a note says where it is."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import linserve
from linserve.errors import Conflict, NotFound
from linserve.options import parse_options
from linserve.publishing import publish
from linserve.store import Store
from tests.store.helpers import before_next_log_entry, codes, note, refused

ROOT = Path(__file__).parents[2]


def batch(seed):
    rng = np.random.default_rng(seed)
    return [{"a": a, "b": b, "y": 2 * a - b + noise} for a, b, noise in rng.normal(size=(40, 3)).tolist()]


def start(store):
    publish(store, batch(0), parse_options({"target": "y"}))


def append(store, seed, **options):
    return publish(store, batch(seed), parse_options({"append": True} | options))


def assert_live_has_learned(store, seeds):
    rows = [row for seed in seeds for row in batch(seed)]
    live = store.load("default")
    assert live.card.rows.used == len(rows)
    np.testing.assert_allclose(live.predict(rows), linserve.train(rows, target="y").predict(rows), atol=1e-10)


def test_concurrent_appends_lose_nothing(store):
    start(store)
    with ThreadPoolExecutor(5) as pool:
        assert all(pool.map(lambda seed: append(Store(store.location), seed).live, range(1, 6)))
    assert_live_has_learned(store, range(6))


def test_a_retry_does_not_count_twice_even_while_the_first_try_runs(store, monkeypatch):
    start(store)
    before_next_log_entry(store, monkeypatch, lambda: append(Store(store.location), 1))
    monkeypatch.setattr("linserve.store.writer.CLAIM_SECONDS", 0)
    for _ in range(2):
        with refused(Conflict, "already_appended"):
            append(store, 1)
    assert_live_has_learned(store, [0, 1])


@pytest.mark.slow
def test_rows_from_standard_input_survive_a_lost_race(folder):
    start(folder)
    code = """
import sys
from linserve.options import parse_options
from linserve.publishing import publish
from linserve.store import Store
from tests.store.test_appends import append

store, rivals = Store(sys.argv[1]), [2]
publish(store, "-", parse_options({"append": True}), progress=lambda _: rivals and append(store, rivals.pop()))
"""
    csv = "a,b,y\n" + "".join(f"{row['a']},{row['b']},{row['y']}\n" for row in batch(1))
    subprocess.run([sys.executable, "-c", code, folder.location], input=csv, text=True, check=True, cwd=ROOT)
    assert_live_has_learned(folder, [0, 1, 2])


def test_rows_in_a_held_back_append_are_named_until_they_are_appended_again(folder):
    start(folder)
    append(folder, 1, promote="never")
    for seed in (2, 3):
        assert "lacks the rows appended in default@2," in note(append(folder, seed), "appended_rows_left_out")
    assert "appended_rows_left_out" not in codes(append(folder, 1))
    assert_live_has_learned(folder, range(4))


def test_appends_after_a_rollback_name_each_others_rows(folder):
    start(folder)
    append(folder, 1)
    assert "lacks 1 of the tables" in note(folder.rollback("default"), "appended_rows_left_out")
    assert not append(folder, 2).live
    append(folder, 3)
    assert "default@2, default@3," in note(folder.promote("default", 4), "appended_rows_left_out")


def test_there_must_be_something_to_append_to(folder):
    with refused(NotFound, "unknown_model", "append needs a live version"):
        append(folder, 1)


def test_the_card_stops_growing_and_every_table_is_still_refused(folder, tmp_path):
    start(folder)
    cards = [append(folder, seed) for seed in range(1, 16)]
    assert [len(card.provenance.fingerprints) for card in cards[7:]] == [9, *[10] * 7]
    assert cards[-1].provenance.tables == 16
    assert "appended_rows_left_out" not in codes(cards[-1])
    copy = Store(tmp_path / "copy")
    copy.save(folder.load("default"))
    for seed in range(16):
        with refused(Conflict, "already_appended"):
            append(copy, seed)
    append(copy, 16)
    assert_live_has_learned(copy, range(17))


def test_notes_count_the_tables_that_the_card_does_not_list(folder):
    start(folder)
    append(folder, 1, promote="never")
    for seed in range(1, 15):
        assert "appended_rows_left_out" not in codes(append(folder, seed))
    assert "lacks 12 of the tables" in note(folder.promote("default", 4), "appended_rows_left_out")
    assert "appended_rows_left_out" not in codes(folder.promote("default", 15))
    assert "appended_rows_left_out" not in codes(folder.promote("default", 16))


def test_an_append_does_not_read_the_versions_that_the_history_has_forgotten(folder, monkeypatch):
    for module in ("state", "promotion.appends"):
        monkeypatch.setattr(f"linserve.store.{module}.MAX_HISTORY", 2)
    start(folder)
    for seed in range(1, 6):
        append(folder, seed)
    fresh, keys = Store(folder.location), []
    get = fresh.backend.get
    monkeypatch.setattr(fresh.backend, "get", lambda key, *span: keys.append(key) or get(key, *span))
    append(fresh, 6)
    assert {key for key in keys if "/versions/" in key} == {"models/default/versions/0000000006.linserve"}
