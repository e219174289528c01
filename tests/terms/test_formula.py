"""The syntax of features."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import LinserveError, TooLarge
from linserve.terms.formula import build_terms, column_list, parse_features
from linserve.terms.names import Names, fold
from linserve.terms.transforms import Log, Power

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)
SYNTAX = st.text("ab,:*^2(). log", min_size=1, max_size=12)


def terms(features, columns=("a", "b", "city"), limit=100):
    products = parse_features(features, Names(columns), limit)
    return [
        str(term)
        for term in build_terms(products, columns, dict.fromkeys(columns, "number") | {"city": "category"}, limit)
    ]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ([], ["a", "b", "city"]),
        (["A, b ^ 2", "LOG( a )^3"], ["a", "b^2", "log(a)^3"]),
        (["a*b*city"], ["a", "b", "city", "a:b", "a:city", "b:city", "a:b:city"]),
        (["a:b", "b:a", "a:a", "a^2", "city:city"], ["a:b", "a^2", "city"]),
        (["b", ".", "a^2"], ["b", "a", "city", "a^2"]),
        ([".:city"], ["a:city", "b:city", "city"]),
    ],
)
def test_features_expand_to_distinct_terms(features, expected):
    assert terms(features) == expected


def test_a_column_name_wins_over_the_syntax():
    columns = ["x", "x^2", "price, net", "a:b", "log(x)"]
    products = parse_features(["x^2,price, net,log(x),a:b:x,log(price, net)"], Names(columns), 100)
    assert products == [
        (Power("x^2"),),
        (Power("price, net"),),
        (Power("log(x)"),),
        (Power("a:b"), Power("x")),
        (Log("price, net"),),
    ]


@pytest.mark.parametrize("feature", ["a^0.5", "a^0", "a^99", "a:", "exp(a)", "__import__('os')", "a+b", ".^2"])
def test_anything_else_is_refused(feature):
    with pytest.raises(LinserveError):
        terms([feature])


def test_an_explosion_of_terms_is_refused_before_it_is_built():
    with pytest.raises(TooLarge):
        terms([":".join("." * 8)], [f"x{k}" for k in range(1000)])


@quick
@given(st.lists(SYNTAX.map(str.strip).filter(bool), min_size=1, max_size=4, unique_by=fold))
def test_any_column_can_be_named_as_it_stands(columns):
    assert parse_features(columns, Names(columns), 100) == [(Power(name),) for name in columns]
    assert column_list(columns, Names(columns), "exclude") == columns


@quick
@given(SYNTAX)
def test_any_text_is_refused_or_gives_terms_that_parse_to_themselves(text):
    found = None
    with contextlib.suppress(LinserveError):
        found = terms([text])
    assert not found or terms(found) == found
