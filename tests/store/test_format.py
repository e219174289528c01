"""What is saved comes back exactly, or not at all."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from linserve.errors import Unavailable
from linserve.model.card import Epoch
from linserve.model.parts import AppendState, Sample
from linserve.store import Store
from linserve.store.format import envelope, sections
from linserve.store.format.version_file import VersionFile, version_key
from tests.store.helpers import count_reads, fill, last_entry, model, refused, rewrite
from tests.support.handmade import every_kind, random_cells


def with_training_data(plain, rows):
    cells = random_cells(plain.card.inputs, rows)
    columns = {column.name: cells[:, index] for index, column in enumerate(plain.card.inputs)}
    sample = Sample(np.arange(rows), columns, cells[:, 0], plain.predictor.scores(cells), np.arange(rows) % 5 == 0)
    append_state = AppendState({"shift": -math.inf, "names": ["é\n"]}, {}, {"root": np.asfortranarray(cells)})
    return replace(plain, sample=sample, append_state=append_state)


@pytest.mark.parametrize("classes", [None, [False, True], [1, 2.5, 3], ["a", "b", "c"]])
def test_every_part_comes_back_to_the_bit(store, classes):
    saved = with_training_data(every_kind(classes=classes), 500)
    card = store.save(saved)
    loaded = Store(store.location).load("houses")
    assert loaded.card.to_dict() == card.to_dict() == saved.with_card(version=1, live=True).card.to_dict()
    assert repr(loaded.card.classes) == repr(classes)
    np.testing.assert_equal(
        vars(replace(loaded.parameters, interval_model=None)), vars(replace(saved.parameters, interval_model=None))
    )
    if not classes:
        np.testing.assert_equal(vars(loaded.parameters.interval_model), vars(saved.parameters.interval_model))
    np.testing.assert_equal(vars(loaded.sample), vars(saved.sample))
    np.testing.assert_equal(vars(loaded.append_state), vars(saved.append_state))


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.text(max_size=3),
        arrays(st.sampled_from(["?", "u1", "<i4", ">i8", "<f4", "<f8", ">f8"]), array_shapes(min_dims=0, min_side=0)),
        max_size=3,
    )
)
def test_arrays_of_any_shape_and_byte_order_survive(named):
    read = sections.unpack(b"".join(sections.pack(sections.Section({}, named)))).arrays
    assert read.keys() == named.keys()
    for name, array in named.items():
        np.testing.assert_array_equal(read[name], array.astype(array.dtype.newbyteorder("=")), strict=True)


def test_a_figure_that_is_not_finite_does_not_spoil_a_card(folder):
    folder.save(model().with_card(loss_history=[Epoch(1, math.inf)]))
    assert folder.card("houses").to_dict()["loss_history"] == [{"epoch": 1, "cost": None}]


def test_what_could_not_be_read_back_is_not_stored(folder):
    with pytest.raises(TypeError, match="object"):
        folder.save(replace(model(), append_state=AppendState({}, {}, {"code": np.array([print])})))
    with pytest.raises(msgspec.ValidationError):
        folder.save(model().with_card(algorithm="forest"))
    assert folder.names() == []


def test_serving_and_listing_leave_the_training_data_unread(store, monkeypatch):
    store.save(with_training_data(model(), 50_000))
    counts = count_reads(store, monkeypatch)
    served = store.load("houses", training_data=False)
    assert (served.sample, served.append_state) == (None, None)
    assert store.models()[0].rows == store.versions("houses")[0].rows == store.card("houses").rows.used
    assert counts["bytes"] < 60_000


def test_a_version_that_is_rewritten_while_it_is_being_read_is_not_taken_for_damaged(store):
    store.save(with_training_data(model(), 2000))
    file = VersionFile(store.backend, "houses", 1)
    store.rewrite("houses", 1, lambda stored: replace(stored, sample=stored.sample.take(slice(1, None))))
    assert file.model(training_data=True).sample.row[0] == 1


def test_rewriting_does_not_bring_back_a_version_that_was_deleted_meanwhile(store):
    fill(store, 2)
    store.rewrite("houses", 1, lambda stored: store.delete("houses@1") and replace(stored))
    assert store.backend.get(version_key("houses", 1)) is None


def test_a_change_to_any_byte_is_noticed(folder):
    folder.save(with_training_data(model(), 3))
    whole = folder.backend.get(version_key("houses", 1))

    class Holding(bytes):
        def get(self, key, start, length):
            return self[start : start + length]

    assert VersionFile(Holding(whole), "houses", 1).model(training_data=True).append_state
    for place in range(len(whole)):
        for data in (whole[:place], whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :]):
            with refused(Unavailable, "damaged"):
                VersionFile(Holding(data), "houses", 1).model(training_data=True)


def test_an_object_in_the_wrong_place_is_not_believed(store):
    fill(store, 2)
    rewrite(store, version_key("houses", 2), lambda _: store.backend.get(version_key("houses", 1)))
    with refused(Unavailable, "damaged", "holds houses@1 instead"):
        store.load("houses")
    rewrite(store, last_entry(store, "houses"), lambda _: store.backend.get("models/houses/log/0000000001"))
    with refused(Unavailable, "damaged", "holds entry 1 instead"):
        store.load("houses")


def test_a_newer_format_is_refused_and_never_taken_for_damage(store):
    fill(store, 1)
    fill(store, 1, "bread")
    newer = envelope.seal({"unheard": "of"}, 99)
    rewrite(store, version_key("bread", 1), lambda _: newer)
    rewrite(store, last_entry(store, "houses"), lambda _: newer)
    for name in ("houses", "bread"):
        with refused(Unavailable, "newer_format", "has format 99.*Upgrade linserve"):
            store.load(name)
        with refused(Unavailable, "newer_format"):
            store.save(model(), name)


@pytest.mark.parametrize(("known", "unknown"), [(b'"log"', b'"tan"'), (b'"gaussian"', b'"laplace!"')])
def test_an_unknown_term_or_family_is_refused_and_never_served_as_another(folder, monkeypatch, known, unknown):
    with monkeypatch.context() as later_release:
        later_release.setattr(sections, "to_json", lambda value: envelope.to_json(value).replace(known, unknown))
        folder.save(every_kind())
    with refused(Unavailable, "newer_format", "does not know.*Upgrade linserve"):
        Store(folder.location).load("houses")
