"""The quick ways to read plain numbers and JSON give what the general ways give."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import Invalid, LinserveError
from linserve.tables import Upload, limits, open_source
from linserve.tables.formats import records

CELLS = st.sampled_from([0.5, -2.25, 1e300, 3, 2**53 + 1, None, True, "NA", "x: y", "7", [1], {"k": 1}])
ROWS = st.lists(st.dictionaries(st.sampled_from(["a", "b", 'q"']), CELLS, min_size=2), min_size=1, max_size=3)


def read(name, text):
    with open_source(Upload(name=name, content=text.encode())) as source:
        table = source.read([], source.names)
        kept = [name for name, column in table.columns.items() if not column.left_out]
        cells = np.concatenate([block.cells(kept) for block in table.blocks])
        return repr((table.columns, table.notes, table.reading, table.fingerprint, cells.tolist()))


def outcome(name, text):
    try:
        return read(name, text)
    except LinserveError as error:
        return str(error)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.fixed_dictionaries({"a": CELLS, "b": CELLS}), max_size=3) | ROWS, st.booleans())
def test_json_is_read_as_the_standard_decoder_reads_it(rows, as_lines):
    rows = [{"a": 1.5, "b": 2.5}, *rows]
    text = "\n".join(map(json.dumps, rows)) if as_lines else json.dumps(rows)
    quick = outcome("t.json", text)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("uniform_rows", "flat_rows", "shallow_document"):
            patch.setattr(records, name, lambda *_: None)
        assert quick == outcome("t.json", text)


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1.5, "b": 2}, {"a": 1, "a": 2, "b": 3}]',
        '{"a": 1.5, "b": 2}\n{"a": 1, "a": 2, "b": 3}',
        '{"a": [1, 2], "a": [3, 4]}',
        '{"a": {"0": 1, "0": 2}, "b": {"0": 3}}',
        '{"data": [{"a": 1, "a": 2}]}',
    ],
)
def test_a_repeated_key_is_refused_in_every_shape(text):
    with pytest.raises(Invalid, match="twice"):
        read("t.json", text)


def test_an_object_of_columns_may_list_its_rows_in_any_order():
    ordered = read("t.json", '{"a": {"0": 1, "1": 5}, "b": {"0": 2, "1": 7}}')
    assert read("t.json", '{"a": {"0": 1, "1": 5}, "b": {"1": 7, "0": 2}}') == ordered


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_file_of_one_chunk_is_typed_as_one_of_many_is(separator, monkeypatch):
    """The quoted thousands are told from decimals only by the other columns' points."""
    lines = [["p", "q", "count", "id", "empty", "same", "thousands", "y"]]
    lines += [[i / 4 + 0.1, -i / 8 if i % 3 else "", i % 4, i + 1, "", 2.5, f'"{i + 1},234"', i % 5] for i in range(40)]
    lines = [
        [*line, f"0{at % 3}" if at else "zip", "NA" if at == 4 else at % 7 if at else "n"]
        for at, line in enumerate(lines)
    ]
    text = "\n".join(separator.join(map(str, line)) for line in lines)
    whole = read("t.csv", text)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 200)
    assert whole == read("t.csv", text)
    assert "40234.0" in whole


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_a_wide_frames_cells_are_its_own_in_any_order_and_are_not_changed_later(dtype):
    values = np.random.default_rng(0).normal(0, 50, (12, 400)).astype(dtype)
    frame = pd.DataFrame(values.copy()).add_prefix("x")
    names = list(frame.columns)
    with open_source(frame) as source:
        (block,) = source.read(names[:1], names[1:]).blocks
        frame.iloc[:, 1:] = 0
        assert np.array_equal(block.cells(names[1:]), values[:, 1:])
        assert np.array_equal(block.cells(names[:0:-1]), values[:, :0:-1])
