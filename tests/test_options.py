"""Options from JSON, text and Python."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import Invalid
from linserve.options import Options, fields_of, parse_options

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)


def test_text_gives_what_typed_values_give():
    typed = {"alpha": 0.5, "epochs": 1000, "shuffle": False, "initial": [1, -2.5], "missing_values": [-200, "none"]}
    text = {"alpha": "0.5", "epochs": "1e3", "shuffle": "false", "initial": "1, -2.5", "missing_values": "-200,none"}
    assert parse_options({"solver": "gradient", **text}) == parse_options({"solver": "gradient", **typed})


def test_numpy_values_are_accepted():
    options = parse_options({"seed": np.int64(3), "solver": "gradient", "initial": np.ones(2), "sheet": 2})
    assert (options.seed, options.initial, options.sheet) == (3, (1.0, 1.0), "2")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test-size": 0.1}, "Did you mean 'test_size'"),
        ({"algorithm": "rige"}, "Did you mean 'ridge'"),
        ({"test_size": 1}, "below 1"),
        ({"alpha": "nan"}, "finite"),
        ({"seed": True}, "whole number"),
        ({"name": "../x"}, "lower-case"),
        ({"name": "x\n"}, "lower-case"),
        ({"algorithm": "linear", "variance_ratio": 2}, "deming"),
        ({"algorithm": "deming", "solver": "gradient"}, "exact"),
    ],
)
def test_a_bad_option_is_refused_with_the_way_out(options, words):
    with pytest.raises(Invalid, match=words):
        parse_options(options)


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(
    st.sampled_from(sorted(fields_of(Options).keys() - {"test_data", "append", "like"})),
    SCALARS | st.lists(SCALARS, max_size=2),
)
def test_any_value_is_refused_or_survives_a_round_trip(name, value):
    try:
        options = parse_options({"solver": "gradient", name: value})
    except Invalid as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert parse_options(msgspec.json.decode(msgspec.json.encode(options))) == options
