import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import Invalid, LinserveError
from linserve.server.jobs.submission import Submission
from linserve.tables import Arrays, Records, Upload

KEYS = st.sampled_from(["data", "test_data", "X", "y", "target", "features", "alpha", "append", "model", "a", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, max_size=3).map(lambda extra: {"data": [], "target": "y"} | extra)
BODIES = (DOCUMENTS | VALUES).map(lambda value: json.dumps(value).encode()) | st.binary(max_size=20)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("spool") / "body"


@pytest.mark.parametrize(
    ("name", "text", "same", "other"),
    [("append", "true", True, False), ("test_size", "0", 0.0, 0.5), ("features", "area", ["area"], ["rooms"])],
)
def test_an_option_in_both_the_query_and_the_json_must_only_mean_the_same(path, name, text, same, other):
    def options(query, value):
        path.write_text(json.dumps({"data": [], "target": "y", name: value}))
        return Submission(query, body=path).for_training()[1]

    assert options([(name, text)], same) == options([], same)
    with pytest.raises(Invalid, match="given twice"):
        options([(name, text)], other)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(body=BODIES, fields=st.lists(st.tuples(KEYS, st.text(max_size=3)), max_size=1))
def test_any_request_gives_a_wrapped_table_or_a_refusal(path, body, fields):
    path.write_bytes(body)
    submission = Submission(fields, body=path)
    with suppress(LinserveError):
        data, options = submission.for_training()
        assert isinstance(data, Upload | Records | Arrays)
        assert isinstance(options.test_data, Records | None)
    with suppress(LinserveError):
        assert isinstance(submission.model(), str | None)
        assert isinstance(submission.for_evaluating()[0], Upload | Records | Arrays)
