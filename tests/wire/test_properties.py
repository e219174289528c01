"""The quick readers agree with the general one, and no body gets past both as anything but our own error."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from linserve.errors import LinserveError
from linserve.server.codecs.fast.csv_rows import plain_cells
from linserve.server.codecs.fast.json_arrays import numbers, objects
from linserve.server.codecs.fast.json_rows import quick_reader
from linserve.server.codecs.rows import MAX_ENVELOPE
from tests.support.calls import INFER, INVOCATIONS, PREDICT, V1, send
from tests.support.handmade import AGE, AREA, CITY, FLOOR, GARDEN, ROOMS, SOLD, make_model

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
MODELS = [make_model(inputs) for inputs in ([AREA, ROOMS], [AGE], [FLOOR], [GARDEN, SOLD], [CITY, AREA])]
WORDS = ["area", "Rooms", "age", "floor", "city", "Nice", "true", "2", "2024-03-31", "data", "columns", "", "\ud800"]
scalars = st.sampled_from([*WORDS, None, True, False, 0, 1, 2, 2.0, -0.5, 1e308, 2**64, 10**400, np.nan, np.inf])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner), max_leaves=6
)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@seeded
@given(
    st.lists(scalars, min_size=2, max_size=2), st.sampled_from(["array", "object", "bare"]), st.sampled_from([1, 400])
)
def test_what_the_quick_reader_accepts_the_general_one_reads_the_same(model, pair, form, count):
    row = dict(zip(model.reader.names, pair, strict=False))
    rows = [{"array": list(row.values()), "object": row, "bare": pair[0]}[form]] * count
    for read in (quick_reader(model).matrix, quick_reader(model).json):
        if (cells := read(json.dumps(rows).encode())) is not None:
            assert_array_equal(cells, model.reader.rows(rows)[0])


ODD_CELLS = [
    "",
    " ",
    " 2",
    "2 ",
    '"2"',
    '"1,5"',
    "1,5",
    "[2",
    "2]",
    "[2]",
    "1e999",
    "01",
    "nan",
    "true",
    "null",
    '"',
    "\r",
]
ODD_CELLS += ["nice", " Nice", '"Nice"', 'Ni"ce', '"Nice" ', '"a\nb"', "\n", "a;b", "\t", "\x00", "Total", "2024-03-31"]
lines = st.tuples(
    *(st.sampled_from(usual * 40 + ODD_CELLS) for usual in (["Nice", "Lyon"], ["1.234", "-2"], ["1", "10"], ["x", "7"]))
)


OTHER_NAMES = ["sold", "sold", "note", "", " ", "1.5", "AREA", "a;b", "#", "Unnamed: 0", '"']


@pytest.mark.parametrize(
    "inputs", [[CITY, AREA], [FLOOR], [AREA], [AREA, SOLD]], ids=["mixed", "level", "number", "date"]
)
@settings(seeded, max_examples=150)
@given(
    st.lists(lines, min_size=1, max_size=4),
    st.sampled_from(OTHER_NAMES),
    st.permutations(range(4)),
    st.integers(1, 4),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_the_quick_csv_reader_accepts_the_full_one_reads_the_same(inputs, rows, other, order, width, ending):
    header = ["city", "area", "floor", other]
    needed = [place for place in order if header[place] in [column.name for column in inputs]]
    places = [place for place in order if place in needed or place in order[:width]]
    body = ending.join(",".join(line[place] for place in places) for line in [header, *rows]).encode()
    if (cells := plain_cells(model := make_model(inputs), body)) is not None:
        # Any option for reading takes a body to the full reader.
        assert_array_equal(cells, send(PREDICT, model, body, {"content-type": "text/csv"}, encoding="utf-8").cells)


def outcome(*request):
    try:
        reply = send(*request)
    except LinserveError as error:
        return error.code
    return reply.body


@pytest.mark.parametrize("text", ["area,age,\n1,2,3", "area,age,\n1,2,", ",area,age\n0,1,2", "area,,age\n1,2,3"])
def test_the_case_of_a_header_does_not_decide_whether_a_table_is_read(text):
    model, headers = make_model([AREA, AGE]), {"content-type": "text/csv"}
    assert outcome(PREDICT, model, text.encode(), headers) == outcome(PREDICT, model, text.upper().encode(), headers)


@pytest.mark.parametrize("rule", [PREDICT, V1, INVOCATIONS])
@seeded
@given(
    st.sampled_from(MODELS),
    st.lists(st.lists(st.sampled_from([1, 2.5]) | scalars, min_size=1, max_size=2), max_size=2),
    st.dictionaries(st.sampled_from(["explain", "unknown", "tags"]), st.sampled_from([True, "average", [1], "]:"])),
    st.randoms(use_true_random=False),
)
def test_a_request_gets_the_same_answer_with_or_without_the_cached_envelope(rule, model, rows, others, random):
    members = [("instances", rows), *others.items()]
    random.shuffle(members)
    body = json.dumps(dict(members)).encode()
    assert outcome(rule, model, body) == outcome(rule, model, b" " * MAX_ENVELOPE + body)


@seeded
@given(st.lists(st.recursive(st.integers(0, 3), lambda inner: st.lists(inner, max_size=2), max_leaves=3), max_size=3))
def test_bulk_parsing_never_reshapes_an_array(array):
    parsed = numbers(json.dumps(array).encode())
    assert parsed is None or parsed.tolist() == array


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_bulk_parsing_keeps_every_bit(floats):
    assert numbers(json.dumps(floats).encode()).tolist() == floats


LAYOUTS = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t", "separators": (" , ", " : ")}]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("keys", [["area", "Rooms"], ["Rooms", "id", "area"], ["area", "a,b}", "Rooms", ""]])
def test_many_objects_are_read_in_bulk_whatever_their_layout_and_other_keys(layout, keys):
    table = np.random.default_rng(0).normal(size=(300, len(keys))) * 10.0 ** np.arange(-150, 150)[:, None]
    rows = [dict(zip(keys, row, strict=True)) for row in table.tolist()]
    cells = quick_reader(MODELS[0]).matrix(json.dumps(rows, **layout).encode())
    assert_array_equal(cells, table[:, [keys.index("area"), keys.index("Rooms")]])


@settings(seeded, max_examples=600)
@given(
    st.sampled_from(LAYOUTS),
    st.integers(-60, 90) | st.integers(2000, 2040),
    st.sampled_from([b"", b"[1]", b"1,2", b"},{", b'"b":1,', *(bytes([byte]) for byte in b'[]{},":1a- \x0c\xff')]),
    st.integers(0, 4),
)
def test_bulk_parsing_of_damaged_objects_gives_what_json_gives_or_nothing(layout, place, inserted, removed):
    text = json.dumps([{"a": 1.5, "b": -row} for row in range(200)], **layout).encode()
    place %= len(text)
    damaged = text[:place] + inserted + text[place + removed :]
    if (found := objects(damaged)) is not None:
        keys = [key.decode() for key in found[0]]
        pairs = [list(zip(keys, row, strict=True)) for row in found[1].tolist()]
        assert json.loads(damaged, object_pairs_hook=list) == pairs


@seeded
@given(st.sampled_from(MODELS), values, scalars)
def test_any_json_gets_an_answer_or_a_refusal(model, value, scalar):
    tensor = {"name": "x", "shape": [1, len(model.card.inputs)], "datatype": "BYTES", "data": value}
    requests = [
        (PREDICT, {"instances": value}),
        (PREDICT, {"instances": [value], "unknown": "average"}),
        (PREDICT, {"instances": [[1, 2]], "model": value, "interval": scalar}),
        (V1, {"instances": [value]}),
        (V1, {"inputs": value, "parameters": scalar}),
        (INVOCATIONS, {"dataframe_split": value}),
        (INVOCATIONS, {"dataframe_split": {"columns": value, "data": [[scalar, scalar]]}}),
        (INFER, {"inputs": [tensor], "parameters": {"unknown": "average"}}),
        (INFER, {"inputs": [tensor | {"data": [1, 2]}], "id": scalar, "outputs": [{"name": scalar}]}),
    ]
    for rule, body in requests:
        with suppress(LinserveError):
            assert json.loads(send(rule, model, body).body)


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (PREDICT, {"model": "m", "instances": [[1.5, 2]] * 120, "explain": True}),
        (INFER, {"inputs": [{"name": "x", "data": [[1.5, 2]] * 120, "shape": [120, 2], "datatype": "FP64"}]}),
    ],
)
@seeded
@given(st.integers(-70, 40), st.sampled_from([b"", *(bytes([byte]) for byte in b'[]{},":1 \xff')]), st.integers(0, 2))
def test_a_damaged_body_is_never_answered_unless_it_is_still_json(rule, body, place, inserted, removed):
    text = json.dumps(body).encode()
    place %= len(text)
    damaged = text[:place] + inserted + text[place + removed :]
    with suppress(LinserveError):
        send(rule, MODELS[0], damaged)
        assert json.loads(damaged.decode(errors="replace"))
