"""Laws that every listed family obeys, from its derivatives to the report. A new family is tested by being listed."""

import re

import msgspec
import numpy as np
import pytest
from pytest import approx

import linserve
from linserve.families import FAMILIES, AnyFamily, family_of
from linserve.options import ALGORITHMS
from linserve.report import make_report
from linserve.tables import limits
from tests.support.problems import figures, mixed_table, with_gaps

FEATURES = "a,b,city,kind"


@pytest.fixture(params=FAMILIES, ids=lambda kind: kind.__name__)
def family(request):
    return request.param()


def drawn(family, rows=400, seed=0):
    """A table whose target `t` follows the family, and the options that fit it."""
    frame, rng = mixed_table(seed, rows), np.random.default_rng(seed)
    signal = (0.08 * (frame.a - 50) - 0.5 * frame.b + (frame.city == "Nice") + 0.5).to_numpy()
    scores = np.outer(signal, np.linspace(1, -1, family.outputs))
    classes = max(family.outputs, 2) * family.has_classes
    algorithm = next(name for name in ALGORITHMS if family_of(name).build({}, classes) == family)
    return frame.assign(t=family.simulate(scores, rng)), {"target": "t", "features": FEATURES, "algorithm": algorithm}


def scores_of(model, rows):
    explanation = model.explain(rows)
    return (explanation.baseline + sum(explanation.contributions.values())).reshape(len(rows), -1)


def test_the_gradient_and_curvature_are_the_derivatives_of_the_loss(family):
    rng, step = np.random.default_rng(0), 1e-6
    scores, direction = rng.normal(size=(2, 200, family.outputs))
    y = family.simulate(scores, rng)
    loss, gradient = family.loss_and_gradient(scores, y)
    (low, low_gradient), (high, high_gradient) = (
        family.loss_and_gradient(scores + side * step * direction, y) for side in (-1, 1)
    )
    assert (loss >= 0).all()
    assert (high - low) / (2 * step) == approx((gradient * direction).sum(axis=1), abs=1e-6)
    h = family.curvature(scores, y)
    product = h * (direction - (h * direction).sum(axis=1, keepdims=True) * (family.outputs > 1))
    assert (high_gradient - low_gradient) / (2 * step) == approx(product, abs=1e-6)


def test_it_is_stored_by_its_tag(family):
    assert msgspec.json.decode(msgspec.json.encode(family), type=AnyFamily) == family


def test_the_fit_minimises_the_loss_that_the_card_reports(family):
    frame, options = drawn(family)
    model = linserve.train(frame, **options)
    scores, y, fitted = scores_of(model, frame), frame.t.to_numpy(), model.card.family
    cost = fitted.loss(scores, y).mean()
    assert type(fitted) is type(family)
    assert model.card.metrics.train["cost"] == approx(cost)
    assert linserve.evaluate(model, frame)["cost"] == approx(cost)
    for column in (np.ones(len(y)), frame.a - 50, frame.b, frame.city == "Nice"):
        move = 1e-3 * np.outer(column, np.eye(family.outputs)[-1])
        assert min(fitted.loss(scores + side * move, y).mean() for side in (-1, 1)) >= cost


def test_the_prediction_follows_from_the_explained_score_in_a_batch_alone_and_after_storing(family, tmp_path):
    frame, options = drawn(family)
    frame = with_gaps(frame, ["b", "kind"], 0.15)
    model = linserve.train(frame, store=tmp_path, **options)
    expected = model.card.family.predict(scores_of(model, frame), model.labels, None)[0]
    assert model.predict(frame) == approx(expected)
    assert np.concatenate([model.predict(frame[at : at + 1]) for at in range(10)]) == approx(expected[:10])


def test_a_weight_is_a_count_of_repeats(family):
    frame, options = drawn(family)
    frame["w"] = np.random.default_rng(0).integers(0, 4, len(frame))
    repeated = linserve.train(frame.loc[frame.index.repeat(frame.w)], **options)
    assert figures(linserve.train(frame, weights="w", **options)) == approx(figures(repeated), rel=1e-6, abs=1e-8)


def test_units_order_and_block_size_change_nothing(family, monkeypatch):
    frame, options = drawn(family)
    whole = linserve.train(frame, **options)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 6000)
    changed = frame.assign(a=(frame.a + 1e6) * 1e-9, b=frame.b * 1e12)
    pieces = linserve.train(changed.sort_values("city"), **options)
    assert scores_of(pieces, changed) == approx(scores_of(whole, frame), abs=1e-6)


def test_the_gate_passes_fresh_rows_and_holds_back_a_shuffled_target(family, tmp_path):
    (first, options), (fresh, _) = drawn(family, 1500), drawn(family, 1500, seed=1)
    shuffled = fresh.assign(t=np.random.default_rng(0).permutation(fresh.t))
    live = [linserve.train(table, store=tmp_path, **options).card.live for table in (first, fresh, shuffled)]
    assert live == [True, True, False]


def test_a_target_outside_the_domain_is_refused_with_its_row(family):
    frame, options = drawn(family)
    if (accepted := family.accepts(np.array([-1.0]))) is None or accepted.all():
        pytest.skip("it takes any number")
    frame.loc[17, "t"] = -1
    with pytest.raises(linserve.LinserveError, match=re.escape(family.domain)) as refusal:
        linserve.train(frame, **options)
    assert (refusal.value.code, refusal.value.row) == ("out_of_domain", 17)


@pytest.mark.slow
def test_it_has_a_report_that_names_its_score(family):
    frame, options = drawn(family)
    report = make_report(linserve.train(frame, **options))
    assert ALGORITHMS[options["algorithm"]].title in report.summary
    # With a reference class, each other class's score is its log-odds against that one.
    name = family.link.score_name if family.outputs == 1 else family.link.scale
    assert name.split("{")[0] in report.body.split('class="equation"')[1]
