import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.terms.inputs import UNSEEN
from linserve.terms.levels import LevelMatcher, Recoding, level_key


@pytest.mark.parametrize(("a", "b"), [("Nice", " nice "), ("No", "no"), ("STRASSE", "Straße"), ("e\u0301", "é")])
def test_spellings_of_a_word_share_a_key(a, b):
    assert level_key(a) == level_key(b)


@pytest.mark.parametrize(("a", "b"), [("a", "A"), ("Aa", "AA"), ("A10", "a10"), ("1", "01")])
def test_codes_stay_apart(a, b):
    assert level_key(a) != level_key(b)


@pytest.mark.parametrize(
    ("levels", "value", "code"),
    [
        (["Nice", "nice"], "nice ", 1),
        (["Nice", "nice"], "NICE", None),
        (["A", "B"], "a", None),
        (["01", "1"], 1.0, 1),
        (["01", "02"], 2, 1),
        (["01", "001"], 1, None),
        (["0.50", "2"], np.float32(0.5), 0),
        (["9007199254740992", "x"], 9007199254740993, None),
        (["false", "true"], np.True_, 1),
        (["false", "true"], "FALSE", 0),
        (["false", "true"], 1, 1),
        (["False", "True"], True, 1),
        (["0", "1"], True, None),
        (["10", "x"], "1_0", None),
    ],
)
def test_a_value_matches_exactly_then_by_key_then_by_number(levels, value, code):
    assert LevelMatcher(levels).code(value) == code


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("aAbé 01.e-", max_size=4), unique=True))
def test_every_level_finds_itself(levels):
    assert list(map(LevelMatcher(levels).code, levels)) == list(range(len(levels)))


def test_recoding_keeps_gaps_and_marks_what_the_other_levels_lack():
    cells = np.array([0, 1, 2, np.nan, UNSEEN])
    recoded = Recoding(["Arles", "LYON", "Nice"], ["Nice", "Lyon"])(cells)
    np.testing.assert_array_equal(recoded, [UNSEEN, 1, 0, np.nan, UNSEEN])
