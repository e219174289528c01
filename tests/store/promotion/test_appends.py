"""`append` through the store: every acknowledged row is counted once, or a note says where it is."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import linserve
from linserve.errors import Conflict, NotFound
from linserve.options import parse_options
from linserve.publishing import publish
from linserve.store import Store
from tests.store.helpers import before_next_log_entry, codes, note, refused

ROOT = Path(__file__).parents[3]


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
from tests.store.promotion.test_appends import append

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


def measured(rows, seed=0):
    a, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"a": a, "city": np.where(noise > 1, "Nice", "Lyon"), "y": 2 * a + noise})


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda rows: rows[95:105], "These rows are already part of default@2"),
        (lambda rows: rows[:200].reverse(), "holds every row"),
        (lambda rows: rows.sort("a"), "holds every row"),
        (lambda rows: rows[150:], "from .*line 2 to .*line 51 are already"),
        (lambda rows: rows[170:].sort("a"), r"23.1% of the rows, from .*line \d+ on, are already"),
    ],
)
def test_rows_that_come_again_in_another_file_are_refused(folder, tmp_path, cut, message):
    rows = measured(300)
    linserve.train(rows[:100], target="y", store=folder)
    linserve.train(rows[100:200], append=True, store=folder)
    cut(rows).write_csv(tmp_path / "again.csv")
    with refused(Conflict, "already_appended", message):
        linserve.train(tmp_path / "again.csv", append=True, store=folder)
    assert linserve.train(rows[200:], append=True, store=folder).card.rows.used == 300


def test_scattered_rows_are_known_among_more_rows_than_the_sample_holds(folder):
    rows = measured(9000)
    linserve.train(rows[:6000], target="y", store=folder)
    with refused(Conflict, "already_appended", "25% of the rows"):
        linserve.train(rows[5000:].sort("a"), append=True, store=folder)


HONEST_REPEATS = {
    "discrete": lambda rng: {"a": rng.integers(4, size=200), "y": rng.integers(3, size=200)},
    "rounded and sorted": lambda rng: {
        "a": np.sort(rng.normal(size=2000)).round(1),
        "y": rng.normal(size=2000).round(1),
    },
    "a replicated experiment": lambda rng: {"a": np.arange(60), "y": np.arange(60) + rng.normal(0, 6, 60) > 30},
    "rents that seldom change": lambda rng: {"a": np.arange(200), "y": np.arange(200) + (rng.random(200) < 0.1)},
    "a tariff": lambda rng: {"a": (a := rng.integers(5000, size=500)), "y": 3 * a % 1000},
    "some of the same customers": lambda rng: {"a": rng.permutation(900)[:200], "y": rng.random(200) < 0.02},
}


@pytest.mark.parametrize("table", HONEST_REPEATS.values(), ids=HONEST_REPEATS)
def test_fresh_rows_that_repeat_earlier_values_are_appended(folder, table):
    rng, options = np.random.default_rng(0), {"promote": "always", "store": folder}
    rows = linserve.train(table(rng), target="y", algorithm="linear", **options).card.rows.used
    assert [linserve.train(table(rng), append=True, **options) for _ in range(3)][-1].card.rows.used == 4 * rows


def test_small_appends_store_little_and_come_back_whole(store, monkeypatch):
    monkeypatch.setattr("linserve.model.fingerprints.LISTED_TABLES", 2)
    monkeypatch.setattr("linserve.training.comparison.row_hashes.MOST_HASHES", 3050)
    saved, save = [], store.save
    monkeypatch.setattr(store, "save", lambda model, **options: saved.append(model) or save(model, **options))
    publish(store, measured(3000), parse_options({"target": "y"}))
    for seed in range(1, 13):
        rows = measured(20, seed).with_columns(pl.col("city").replace("Nice", "Albi" if seed == 7 else "Nice"))
        publish(store, rows, parse_options({"append": True}))
    sizes = [len(store.backend.get(f"models/default/versions/{n:010}.linserve")) for n in range(1, 14)]
    # The new level changes the codes of the others.
    assert [number for number, size in enumerate(sizes, 1) if size > sizes[0] / 3] == [1, 2, 3, 8]

    def assert_whole(version):
        loaded, model = Store(store.location).load(f"default@{version}"), saved[version - 1]
        np.testing.assert_equal(vars(loaded.sample), vars(model.sample) | {"columns": dict(model.sample.columns)})
        np.testing.assert_equal(np.sort(loaded.row_hashes.hashes), np.sort(model.row_hashes.hashes))
        np.testing.assert_equal(loaded.unlisted_tables, model.unlisted_tables)

    for version in range(1, 14):
        assert_whole(version)
    assert len(store.backend.list("models/default/bases")) == 2
    store.prune("default", 2)
    assert store.backend.list("models/default/bases") == ["0000000008.linserve"]
    assert_whole(13)
    store.delete("default", force=True)
    assert not store.backend.list("models/default/bases")


def test_an_append_does_not_build_on_a_damaged_base(folder, monkeypatch):
    monkeypatch.setattr("linserve.model.fingerprints.LISTED_TABLES", 2)
    publish(folder, measured(3000), parse_options({"target": "y"}))
    for seed in range(1, 4):
        publish(folder, measured(20, seed), parse_options({"append": True}))
    Path(folder.location, "models/default/bases/0000000003.linserve").write_bytes(b"torn")
    folder.rollback("default")
    for seed in range(3, 5):
        publish(folder, measured(20, seed), parse_options({"append": True, "promote": "always"}))
    assert folder.load("default").card.rows.used == 3080


def test_a_model_does_not_keep_its_test_table_alive():
    table = {name: column.to_numpy().copy() for name, column in measured(100, 1).to_dict().items()}
    alive, model = weakref.ref(table["a"]), linserve.train(measured(100), target="y", test_data=table)
    del table
    gc.collect()
    assert alive() is None
    assert model.append_state is not None


def visits(seed, shops=range(100)):
    """Forty inputs that are constant within a shop let a fit memorise each shop's effect."""
    fixed, shop = np.random.default_rng(0), np.repeat(shops, 6)
    effect, X = 3 * fixed.normal(size=200), fixed.normal(size=(200, 40))
    y = effect[shop] + np.random.default_rng(seed).normal(0, 0.3, len(shop))
    return pl.DataFrame(X[shop]).with_columns(shop=pl.Series([f"s{each}" for each in shop]), y=y)


@pytest.mark.parametrize("options", [{}, {"algorithm": "ridge"}])
def test_groups_that_recur_in_an_append_stay_held_out(folder, options):
    options |= {"target": "y", "group_by": "shop"}
    tables = [visits(0), visits(1, range(3)), visits(2)]
    linserve.train(tables[0], store=folder, **options)
    card = [linserve.train(rows, append=True, store=folder, promote="always").card for rows in tables[1:]][-1]
    at_once = linserve.train(pl.concat(tables), **options).card
    assert card.metrics.test["rmse"] == pytest.approx(at_once.metrics.test["rmse"], rel=0.1)
    assert card.metrics.train["rmse"] == pytest.approx(at_once.metrics.train["rmse"], rel=0.02)
    assert "groups_across_appends" not in codes(card)


def test_an_append_with_another_test_size_says_that_recurring_groups_flatter_it(folder):
    linserve.train(visits(0), target="y", group_by="shop", store=folder)
    card = linserve.train(visits(1), append=True, test_size=0.5, store=folder).card
    assert (card.rows.used, "groups_across_appends" in codes(card)) == (1200, True)
