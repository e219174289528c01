"""Stores written by earlier releases still open, predict and learn. `make_fixture.py` wrote them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import linserve
from tests.store.make_fixture import answers

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=sorted(path.name for path in FIXTURES.iterdir()))
def old(request, tmp_path):
    shutil.copytree(FIXTURES / request.param / "store", tmp_path / "store")
    return linserve.Store(tmp_path / "store"), json.loads((FIXTURES / request.param / "expected.json").read_text())


def assert_same_answers(got, expected, tolerance):
    assert got["labels"] == expected["labels"]
    np.testing.assert_allclose(got["numbers"], expected["numbers"], rtol=tolerance)


def assert_includes(now, then):
    """A card may gain fields, but must keep those it had."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_includes(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_includes(*pair)
    else:
        assert now == then


def test_an_old_version_keeps_its_card_and_its_answers(old):
    store, expected = old
    for name, stored in expected["models"].items():
        model = store.load(name)
        assert_includes(model.card.to_dict(), stored["card"])
        assert_same_answers(answers(model, expected["asked"]), stored["answers"], 1e-10)
        assert len(model.sample.target) == stored.get("sampled", 100)


@pytest.mark.parametrize("old", ["format-2", "format-3"], indirect=True)
def test_an_old_canary_and_old_records_are_kept(old):
    store, expected = old
    assert (store.canary("huber").version, store.canary("huber").share) == (2, 0.25)
    traffic = linserve.Traffic("curves", store)
    assert traffic.labelled().height == len(expected["more"])
    assert traffic.measure().versions[0].metrics["rmse"] == pytest.approx(expected["models"]["curves"]["live_rmse"])


@pytest.mark.parametrize("old", ["format-3"], indirect=True)
def test_an_old_delta_gives_its_whole_sample_and_hashes(old):
    store, expected = old
    assert store.backend.list("models/deltas/bases")
    model = store.load("deltas")
    sums = {"weights": model.sample.weights.sum(), "scores": model.sample.scores.sum()}
    assert (sums, len(model.row_hashes.hashes)) == (pytest.approx(expected["models"]["deltas"]["sums"]), 313)
    assert linserve.train(expected["more"], name="deltas", append=True, store=store).card.provenance.tables == 15


@pytest.mark.parametrize("name", ["linear", "ridge"])
def test_appending_to_an_old_version_equals_training_on_all_the_rows(old, name):
    store, expected = old
    model = linserve.train(expected["more"], name=name, append=True, store=store.location)
    got, at_once = answers(model, expected["asked"]), expected["models"][name]["appended"]
    # Conformal intervals come from held-out rows, which an append does not choose as one training would.
    exact = slice(None) if name == "linear" else slice(1)
    np.testing.assert_allclose(np.array(got["numbers"])[:, exact], np.array(at_once["numbers"])[:, exact], rtol=1e-7)


def test_an_old_log_keeps_its_aliases_and_its_rollback(old):
    store, expected = old
    assert [line.name for line in store.models()] == sorted(expected["models"])
    state = store.state("ridge")
    assert (state.versions, state.aliases, state.rolled_back) == ((1, 3), {"live": 1, "staging": 3}, True)
    assert store.save(store.load("ridge")).version == 4


@pytest.mark.parametrize(
    ("rows", "stored"),
    [
        (6, ["24f22c55106833a596ea9156f0f4d399", "d7b0086de6da2c1e8236135395a40f91"]),
        (100_000, ["80ac10a1e536d208ad319de1bae1a58a", "a130d662da2c893c41fa4609281d91cc"]),
    ],
)
def test_rows_keep_the_fingerprint_by_which_an_old_version_knows_them(rows, stored):
    """Release 0.1.0 gave these. If one changes, `append` no longer refuses rows that a stored model has."""
    X, y = np.arange(rows * 3).reshape(rows, 3) % 7 / 4, np.arange(rows) % 5
    tables = [{"X": X, "y": y}, {"data": {"a": X[:, 0], "b": list("uv" * (rows // 2)), "y": y}, "target": "y"}]
    cards = [linserve.train(**table, algorithm="ridge", alpha=1).card for table in tables]
    assert [card.provenance.fingerprints[0] for card in cards] == stored
