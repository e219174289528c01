"""Small models, and ways to damage and observe a store."""

from collections import Counter
from contextlib import contextmanager

import pytest

from linserve.store.format.version_file import version_key
from tests.support.handmade import AREA, CITY, make_model


def model(seed=0, inputs=(AREA, CITY), **options):
    return make_model(inputs, seed=seed, **options).with_card(version=None)


def fill(store, count, name="houses"):
    """Save `count` versions, each with weights of its own and each live in its turn."""
    for seed in range(1, count + 1):
        store.save(model(seed), name)


def codes(card):
    return [note.code for note in card.notes]


def note(card, code):
    (message,) = [each.message for each in card.notes if each.code == code]
    return message


@contextmanager
def refused(kind, code, match=None):
    with pytest.raises(kind, match=match) as caught:
        yield
    assert caught.value.code == code


def rewrite(store, key, change):
    data = change(store.backend.get(key))
    store.backend.delete(key)
    store.backend.create(key, data)


def cut_version(store, name, version):
    rewrite(store, version_key(name, version), lambda data: data[:200])


def last_entry(store, name):
    return f"models/{name}/log/{store.backend.list(f'models/{name}/log')[-1]}"


def before_next_log_entry(store, monkeypatch, interruption):
    """Run `interruption` once, at the worst moment: when `store` has decided on a change but not yet logged it."""
    create, pending = store.backend.create, [interruption]

    def interrupted(key, data):
        if "/log/" in key and pending:
            pending.pop()()
        return create(key, data)

    monkeypatch.setattr(store.backend, "create", interrupted)


def count_reads(store, monkeypatch):
    """A counter of the `requests` that `store` makes to read from now on, and of the `bytes` it gets."""
    counts, get, names = Counter(), store.backend.get, store.backend.list

    def counted_get(*arguments):
        data = get(*arguments)
        counts.update(requests=1, bytes=len(data or b""))
        return data

    def counted_list(*arguments):
        counts.update(requests=1)
        return names(*arguments)

    monkeypatch.setattr(store.backend, "get", counted_get)
    monkeypatch.setattr(store.backend, "list", counted_list)
    return counts
