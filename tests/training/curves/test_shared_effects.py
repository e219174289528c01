"""Inputs that go together are not all called flat, and useless ones still are."""

import numpy as np
import pytest

import linserve


def shapes(table, **options):
    model = linserve.train(table, target="y", curves=True, **options)
    return {effect.term: effect.shape for effect in model.card.effects}


@pytest.mark.parametrize("has_classes", [False, True])
def test_one_measure_in_two_units_is_not_without_effect(has_classes):
    metres, idle, noise = np.random.default_rng(0).normal(size=(3, 1000))
    y = 3 * metres + noise
    found = shapes({"metres": metres, "feet": (3.28 * metres).round(2), "idle": idle, "y": y > 0 if has_classes else y})
    assert found == {"curve(metres)": "straight", "curve(feet)": "straight", "curve(idle)": "flat"}


def test_inputs_that_each_separate_the_classes_are_not_all_flat():
    rng = np.random.default_rng(0)
    y = np.arange(150) < 50
    found = shapes({name: 8 * y + rng.normal(size=150) for name in "abc"} | {"y": y})
    assert set(found.values()) != {"flat"}


@pytest.mark.parametrize("seed", range(3))
def test_many_useless_levels_are_flat(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 2000))
    assert (
        shapes({"x": x, "shop": [f"s{each}" for each in rng.integers(500, size=2000)], "y": x + noise})["shop"]
        == "flat"
    )
