"""Erasing an id from the versions that were trained on it."""

from dataclasses import replace

import numpy as np
import pytest

import linserve
from linserve.errors import Conflict
from linserve.options import parse_options
from linserve.publishing import publish
from linserve.store.format.version_file import version_key
from linserve.store.watch import Watch
from tests.feedback.support import sales, stored_text, trained
from tests.store.helpers import before_next_log_entry, cut_version, rewrite


def test_an_erasure_reaches_the_versions_that_learned_the_row(tmp_path, traffic):
    table = sales(400, 1).with_row_index("id")
    table[5, "area"] = 77.7771
    for rows in (200, 400):
        traffic.feedback(table[:rows])
        linserve.train(like="houses", from_feedback=True, promote="always", store=tmp_path)
    linserve.train(sales(50, 2), name="houses", append=True, store=tmp_path)
    before = [traffic.store.load(f"houses@{version}") for version in (2, 3, 4)]
    secret = np.float64(77.7771).tobytes().decode("latin-1")
    assert secret in stored_text(tmp_path / "models")
    assert [traffic.erase([each]).learned_by for each in (5, 300, 999)] == [[2, 3, 4], [3, 4], []]
    assert secret not in stored_text(tmp_path / "models")
    for model, erased in zip(before, (1, 2, 2), strict=True):
        after = traffic.store.load(model.card.reference)
        assert (after.card, after.predict(table).tolist()) == (model.card, model.predict(table).tolist())
        assert len(after.sample.row) == len(model.sample.row) - erased


def test_an_erasure_reaches_a_version_that_is_being_trained(tmp_path, traffic):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    pending = [5]
    model = linserve.train(
        like="houses", from_feedback=True, store=tmp_path, progress=lambda _: pending and traffic.erase([pending.pop()])
    )
    assert (model.card.rows.used, len(model.sample.row)) == (400, 399)


def test_an_erasure_reaches_a_version_that_is_being_appended(tmp_path, traffic):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    linserve.train(like="houses", from_feedback=True, promote="always", store=tmp_path)
    pending, options = [5], {"name": "houses", "append": True, "store": tmp_path}
    model = linserve.train(sales(50, 2), **options, progress=lambda _: pending and traffic.erase([pending.pop()]))
    assert (model.card.rows.used, len(model.sample.row)) == (450, 449)


@pytest.mark.parametrize("erased", [[5], range(400)], ids=["one", "all"])
def test_a_trainer_that_dies_once_it_has_saved_leaves_no_erased_row(tmp_path, traffic, monkeypatch, erased):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    monkeypatch.setattr(Watch, "announce", lambda *_: 1 / 0)
    pending = [erased]
    with pytest.raises(ZeroDivisionError):
        linserve.train(
            like="houses",
            from_feedback=True,
            store=tmp_path,
            progress=lambda _: pending and traffic.erase(pending.pop()),
        )
    assert len(traffic.store.sample("houses@2").row) == 400 - len(erased)


def test_an_erasure_during_the_save_of_a_trainer_that_dies_is_finished_when_it_ends(traffic, monkeypatch):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    before_next_log_entry(traffic.store, monkeypatch, lambda: traffic.erase([5]))
    monkeypatch.setattr(Watch, "announce", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        publish(traffic.store, None, parse_options({"like": "houses", "from_feedback": True}))
    monkeypatch.setattr("linserve.feedback.upkeep.ERASURE_LIFE", 0)
    traffic.tidy()
    assert len(traffic.store.sample("houses@2").row) == 399


def test_an_erasure_removes_the_object_of_a_trainer_that_died_before_it_had_saved(traffic, monkeypatch):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    before_next_log_entry(traffic.store, monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        publish(traffic.store, None, parse_options({"like": "houses", "from_feedback": True}))
    monkeypatch.setattr("linserve.store.writer.CLAIM_SECONDS", 0)
    trained(traffic.store)
    traffic.erase([5])
    assert traffic.store.backend.list("models/houses/versions") == ["0000000001.linserve", "0000000003.linserve"]


def test_an_erasure_names_the_versions_that_it_cannot_read_and_reaches_the_others(tmp_path, traffic):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    for _ in range(3):
        linserve.train(like="houses", from_feedback=True, promote="always", store=tmp_path)
    cut_version(traffic.store, "houses", 2)
    rewrite(traffic.store, version_key("houses", 3), lambda data: data[:-1])
    erased = traffic.erase([5])
    assert (erased.learned_by, erased.held_by, len(traffic.store.sample("houses@4").row)) == ([3, 4], [2, 3], 399)


def test_repeated_rows_are_refused_after_the_whole_sample_is_erased(tmp_path, traffic):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    linserve.train(like="houses", from_feedback=True, promote="always", store=tmp_path)
    traffic.erase(range(400))
    with pytest.raises(Conflict, match="already part"):
        linserve.train(sales(400, 1)[:50], name="houses", append=True, store=tmp_path)


def test_an_erasure_names_a_version_whose_rows_it_cannot_find(tmp_path, traffic):
    traffic.feedback(sales(400, 1).with_row_index("id"))
    model = linserve.train(like="houses", from_feedback=True, store=tmp_path)
    traffic.store.save(replace(model, row_hashes=replace(model.row_hashes, ids=np.sort(model.row_hashes.ids))))
    erased = traffic.erase([5])
    assert (erased.learned_by, erased.held_by) == ([2, 3], [3])
    assert len(traffic.store.sample("houses@3").row) == 400
