"""The plot of an effect, its intervals and its sentence describe the same thing."""

import re

import numpy as np
import pytest
from pytest import approx

import linserve
from linserve.report.plots.shapes import plots
from linserve.report.shapes import shapes_of

ROWS = 3000


def drawn(table, name, **options):
    """The model, and the shape and caption of one of its terms."""
    model = linserve.train(table, target="y", **options)
    shape, plot = next(each for each in plots(model.card, shapes_of(model), None) if each[0].name == name)
    return model, shape, plot.caption.striptags()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_left_out_even_if_it_has_several_knots(sign):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 10, ROWS)
    x[:12] = [60, 80, 90, 100] * 3
    _, shape, _ = drawn({"x": sign * x, "y": np.sin(x) + rng.normal(size=ROWS)}, "x", curves=True)
    assert np.abs(shape.scales[0].positions).max() == 9


def test_a_sentence_names_levels_that_are_in_the_plot():
    rng = np.random.default_rng(0)
    shop = rng.integers(200, size=ROWS)
    table = {"shop": [f"s{each}" for each in shop], "y": rng.normal(size=200)[shop] + rng.normal(size=ROWS)}
    _, shape, caption = drawn(table, "shop", curves=True)
    commonest = np.argsort(-shape.shares, kind="stable")[:30]
    ends = commonest[[shape.heights[commonest].argmax(), shape.heights[commonest].argmin()]]
    assert re.findall(r"s\d+", caption) == [shape.scales[0].label(place) for place in ends]


def test_a_sentence_admits_that_it_passes_over_rare_values():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 12, ROWS)
    x[:10] = 12
    table = {"x": x, "y": np.sin(1.5 * x) + 5 * (x == 12) + 0.1 * rng.normal(size=ROWS)}
    _, shape, caption = drawn(table, "x", curves=True)
    assert shape.scales[0].label(shape.heights.argmax()) == "12"
    assert caption.startswith("Of the commoner values of x")


def test_levels_with_coefficients_are_drawn_as_the_card_lists_them():
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=ROWS), rng.integers(3, size=ROWS)
    table = {"x": x, "shop": np.array(["a", "b", "c"])[shop], "y": x**2 + shop + rng.normal(size=ROWS)}
    model, shape, caption = drawn(table, "shop", features=["curve(x)", "shop"])
    listed = model.card.coefficients[1:]
    assert shape.heights == approx([0, *(each.estimate for each in listed)])
    assert shape.errors[:, 0] == approx([0, *(each.std_error for each in listed)])
    assert caption.endswith("measured from a.")
