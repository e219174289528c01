"""Versions side by side, when the first level of a category or the first class differs between them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.report.baselines import CommonBaselines
from linserve.server.console.comparison import compared

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=600),
        "city": rng.choice(["Aix", "Lyon", "Nice"], 600),
        "kind": rng.choice(["flat", "house", "loft"], 600),
        "grade": rng.choice(["a", "b", "c"], 600),
    }
)
TABLE["y"] = 10 + 2 * TABLE["x"] + TABLE["city"].map({"Aix": 50, "Lyon": 0, "Nice": 7})
NOISY = TABLE.assign(y=TABLE["y"] + rng.normal(size=600))


def trained(table, **options):
    return linserve.train(table, **{"target": "y", "features": "x,city", "test_size": 0} | options)


def coefficients(*models):
    title, rows = list(compared(models).items())[-1]
    return title, dict(rows)


def test_a_new_first_level_changes_no_other_row():
    title, rows = coefficients(trained(TABLE), trained(TABLE[TABLE["city"] != "Aix"]))
    assert rows == {"(intercept)": ["10", "10"], "x": ["2", "2"], "city=Aix": ["50", "–"], "city=Nice": ["7", "7"]}
    assert "measured from city=Lyon" in title


def test_a_baseline_that_is_gone_gives_way_to_a_level_that_all_have():
    _, rows = coefficients(trained(TABLE[TABLE["city"] != "Aix"]), trained(TABLE))
    assert (rows["(intercept)"], rows["city=Nice"], rows["city=Aix"]) == (["10", "10"], ["7", "7"], ["–", "50"])


def test_versions_with_the_same_baselines_show_their_own_coefficients():
    model = trained(NOISY, features="x*city,kind", intercept=0)
    common = CommonBaselines([model, model])
    assert {key.term: value for key, value in common.estimates[0].items()} == {
        c.term: c.estimate for c in model.card.coefficients
    }
    assert coefficients(model, model)[0] == "Coefficients"


def test_versions_with_no_level_in_common_say_so():
    title, _ = coefficients(trained(TABLE), trained(TABLE.assign(city="St " + TABLE["city"])))
    assert "city and the intercept cannot be compared" in title


@pytest.mark.parametrize("moved", [["city"], ["kind"], ["city", "kind"], ["city", "grade"]], ids="+".join)
@pytest.mark.parametrize(
    "options",
    [
        {"features": "x*city*kind"},
        {"features": "kind,city,city:kind"},
        {"features": "kind,city:kind"},
        {"features": "x,x:city,kind"},
        {"features": "kind,city", "intercept": 0},
        {"features": "x,city,kind", "target": "grade"},
    ],
    ids=lambda options: options["features"],
)
def test_moving_baselines_gives_what_a_fit_with_those_baselines_gives(options, moved):
    """The same rows, with the first level renamed so that it sorts last."""
    firsts = {name: TABLE[name].min() for name in moved}
    renamed = NOISY.replace({name: {first: f"zz{first}"} for name, first in firsts.items()})
    new, old = CommonBaselines([trained(NOISY, **options), trained(renamed, **options)]).estimates

    def named(estimates):
        return {f"{term} {label}".replace("zz", ""): value for (term, label), value in estimates.items()}

    assert named(new) == approx(named(old), abs=1e-6)


def test_two_classes_stand_beside_three():
    options = {"target": "grade", "features": "city"}
    _, rows = coefficients(trained(TABLE, **options), trained(TABLE[TABLE["grade"] != "a"], **options))
    assert rows["city=Nice (c)"][0] == rows["city=Nice (c)"][1]
    assert rows["city=Nice (a)"][1] == "–"
    assert not any(name.endswith("(b)") for name in rows)


def test_a_long_comparison_keeps_the_largest_effects():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 120))
    title, rows = coefficients(linserve.train(X=X, y=X[:, 20:].sum(axis=1)))
    assert "of 121" in title
    assert not {f"x{n}" for n in range(1, 21)} & set(rows)
    assert "(intercept)" in rows
