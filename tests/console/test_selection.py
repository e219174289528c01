"""The ticks in the console's table decide a model's inputs, whatever `features` and an earlier version say."""

from itertools import product

import numpy as np
import pytest

import linserve
from linserve.errors import Invalid
from linserve.server.console.selection import Choice, Selection, column_options
from linserve.store import Store

rng = np.random.default_rng(0)
TABLE = {"a": rng.uniform(1, 2, 30), "b, c": rng.normal(size=30), "id": np.arange(30), "y": rng.normal(size=30)}
INPUTS = ("a", "b, c", "id")


@pytest.mark.parametrize("features", ["", "log(a)", "., a^2"])
@pytest.mark.parametrize("earlier", [None, {}, {"exclude": ["b, c"]}, {"features": ["log(a)"]}])
def test_the_inputs_are_exactly_the_ticked_columns(tmp_path, earlier, features):
    like = None
    if earlier is not None:
        linserve.train(TABLE, target="y", name="m", store=tmp_path, **earlier)
        like = Store(tmp_path).load("m")
    for ticks in product((True, False), repeat=2):
        columns = [Choice(name, tick, left_out=name == "id") for name, tick in zip(INPUTS, (True, *ticks), strict=True)]
        lists = column_options(Selection("y", [*columns, Choice("y", True)], features), like)
        options = {name: values[0] if name == "target" else values for name, values in lists.items() if values}
        card = linserve.train(TABLE, like=like, **options).card
        assert {column.name for column in card.inputs} == {column.name for column in columns if column.ticked}
        assert ("log(a)" in [coefficient.term for coefficient in card.coefficients]) == (features == "log(a)")


def test_a_feature_whose_column_is_not_ticked_is_refused():
    with pytest.raises(Invalid, match="'a', which is not ticked"):
        column_options(Selection("y", [Choice("a", False), Choice("y", True)], "log(a)"), None)


@pytest.mark.parametrize("role", ["weights", "exposure"])
def test_a_ticked_column_with_another_role_is_not_added_to_the_features(role):
    columns = [Choice(name, True) for name in ("a", "b", "w", "y")]
    assert column_options(Selection("y", columns, "log(a)", {role: "W"}), None)["features"] == ["log(a)", "b"]


@pytest.mark.parametrize("earlier", [None, "a", "log(a)"])
@pytest.mark.parametrize("logarithm", [False, True])
def test_the_tick_decides_whether_the_targets_logarithm_is_fitted(earlier, logarithm):
    like = earlier and linserve.train(TABLE, target=earlier, features="y")
    selection = Selection("a", [Choice("a", True), Choice("y", True)], "y", logarithm=logarithm)
    assert column_options(selection, like).get("target", [earlier]) == ["log(a)" if logarithm else "a"]
