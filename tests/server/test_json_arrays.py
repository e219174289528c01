"""The two parsers of arrays of numbers, of which the Python version chooses one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.server.codecs.fast.json_arrays import by_orjson, numbers

VALUES = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=2), max_leaves=3), max_size=3))
def test_they_keep_every_bit_and_never_reshape_an_array(array):
    text = json.dumps(array).encode()
    usual, stand_in = (None if parsed is None else parsed.tolist() for parsed in (numbers(text), by_orjson(text)))
    assert usual == stand_in
    assert stand_in in (None, array)


@pytest.mark.parametrize("parse", [numbers, by_orjson])
def test_they_leave_all_but_plain_numbers_to_the_careful_reader(parse):
    assert parse(bytearray(b"[[1, -2.5e3],\n[0, 4]]")).tolist() == [[1, -2500], [0, 4]]
    for text in (b"[1,true]", b"[1,null]", b'[1,"2"]', b"[1e999]", b"[1,]", b"[01]", b"[[1],2]", b"[[[1]]]", b"[]"):
        assert parse(text) is None
