"""Laws that every transform that `features` can name obeys. A new one is tested by being listed."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.report import make_report
from linserve.terms import codec
from linserve.terms.formula import FUNCTIONS
from tests.support.problems import figures, mixed_table, with_gaps

SHAPES = ["{},a", "{}*city", "{0}*a", "{0},curve(a),{0}:curve(a)"]


@pytest.fixture(params=FUNCTIONS)
def written(request):
    return f"{request.param}({'b' if 'number' in FUNCTIONS[request.param].takes else 'at'})"


def table(seed, rows=900):
    frame = mixed_table(seed, rows)
    hours = np.random.default_rng(seed).integers(0, 24 * 1000, rows)
    return frame.assign(at=pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_training_batches_single_rows_and_explanations_agree(written, shape, gaps, tmp_path):
    """The training cost comes from the design matrix, and predictions from look-ups that have been stored."""
    frame = with_gaps(table(0), ["b", "at", "city"], gaps)
    model = linserve.train(frame, target="y", features=shape.format(written), store=tmp_path)
    assert linserve.evaluate(model, frame)["cost"] == approx(model.card.metrics.train["cost"], rel=1e-9)
    rows = pd.concat([frame[:25], table(1)[:10].assign(a=1e3, b=1e3), table(1)[:10].assign(a=-1e3, b=1e-3)])
    expected, explanation = model.predict(rows), model.explain(rows)
    assert np.concatenate([model.predict(rows[at : at + 1]) for at in range(len(rows))]) == approx(expected, rel=1e-9)
    assert explanation.baseline + sum(explanation.contributions.values()) == approx(expected)
    assert explanation.baseline == approx(model.predict(frame).mean())


def test_it_is_stored_as_it_is(written):
    for term in linserve.train(table(0), target="y", features=f"{written}*city").parameters.terms:
        assert codec.from_json(codec.to_parameter_json(term)) == codec.from_json(codec.to_append_json(term)) == term


def test_it_can_be_inherited_and_fitted_to_classes(written, tmp_path):
    linserve.train(table(0), target="won", features=f"{written},a", name="m", store=tmp_path)
    again = linserve.train(table(1), like="m", store=tmp_path)
    assert again.card.options["features"] == [written, "a"]
    assert again.card.live


@pytest.mark.slow
def test_it_has_a_report(written):
    model = linserve.train(table(0), target="y", features=f"{written}*city")
    assert model.card.coefficients[1].term in make_report(model).body.replace("<wbr>", "")


def test_a_curve_with_an_alpha_of_0_is_the_least_squares_broken_line_and_is_flat_beyond_its_knots():
    frame = table(0).assign(y=lambda f: np.sin(f.a / 5) + f.c * 100)
    model = linserve.train(frame, target="y", features="curve(a)", algorithm="ridge", alpha=0)
    knots = model.parameters.terms[0].parts[0].knots
    hats = np.column_stack([np.interp(frame.a, knots, unit) for unit in np.eye(len(knots))])
    heights = np.linalg.lstsq(hats, frame.y)[0]
    assert figures(model) == approx([heights[0], *(heights[1:] - heights[0])])
    assert model.predict([[-1e9], [1e9]]) == approx(heights[[0, -1]])


def test_held_out_rows_do_not_move_the_knots_that_both_fits_share():
    frame, options = table(0), {"target": "y", "features": "curve(a)", "algorithm": "ridge"}
    model = linserve.train(frame, **options)
    frame.loc[model.sample.row[model.sample.held_out], "a"] *= 10
    assert linserve.train(frame, **options).parameters.terms == model.parameters.terms


def test_descent_and_scikit_learn_export_refuse_a_curve_and_a_new_family_by_name():
    frame = table(0, 100)
    for options, name in [
        ({"features": "curve(a)"}, r"curve\(a\)"),
        ({"features": "a", "algorithm": "poisson"}, "oisson"),
    ]:
        with pytest.raises(linserve.LinserveError, match=name):
            linserve.train(frame, target="y", solver="gradient", **options)
        with pytest.raises(linserve.LinserveError, match=name):
            linserve.to_sklearn(linserve.train(frame, target="y", **options))
