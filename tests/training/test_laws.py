"""Laws that every fit obeys, on seeded random tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.tables import limits
from linserve.training.design import batches
from tests.support.problems import figures, held_out_rows, mixed_table, with_gaps

FEATURES = "a,b,c,city,kind"
GIVEN_ALPHA = [
    {"target": "y", "features": FEATURES},
    {"target": "y", "features": FEATURES, "algorithm": "ridge", "alpha": 0.1},
    {"target": "y", "features": FEATURES, "algorithm": "elastic_net", "alpha": 0.05, "scale": "minmax"},
    {"target": "won", "features": FEATURES},
    {"target": "grade", "features": FEATURES, "alpha": 0.01, "l1_ratio": 0.5},
]
CHOSEN_ALPHA = [
    {"target": "y", "features": FEATURES, "algorithm": "lasso"},
    pytest.param({"target": "won", "features": FEATURES, "alpha": "auto"}, marks=pytest.mark.slow),
]
DEMING = {"target": "y", "features": "a", "algorithm": "deming"}


def outputs(model, rows):
    return model.predict_proba(rows) if model.card.classes else model.predict(rows)


def table(seed):
    return with_gaps(mixed_table(seed), ["b", "kind"], 0.15, seed)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("options", GIVEN_ALPHA + CHOSEN_ALPHA, ids=str)
def test_units_and_offsets_change_no_prediction(options, seed):
    frame, rng = table(seed), np.random.default_rng(seed)
    changed = frame.copy()
    for name in "abc":
        unit = 10.0 ** rng.integers(-30, 30)
        changed[name] = (frame[name] + 1e6 * frame[name].std()) * unit
    expected = outputs(linserve.train(frame, **options), frame)
    assert outputs(linserve.train(changed, **options), changed) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("options", [*GIVEN_ALPHA, DEMING], ids=str)
def test_row_order_and_test_size_change_no_coefficient(options):
    frame = table(2)
    shuffled = linserve.train(frame.sample(frac=1, random_state=0), test_size=0.5, **options)
    assert figures(shuffled) == approx(figures(linserve.train(frame, test_size=0, **options)), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("options", [*GIVEN_ALPHA, *CHOSEN_ALPHA, DEMING], ids=str)
def test_block_size_changes_nothing(options, monkeypatch):
    frame = table(3).sort_values("city")
    whole = linserve.train(frame, **options)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(batches, "KEPT_BYTES", 0)
    pieces = linserve.train(frame, **options)
    assert figures(pieces) == approx(figures(whole), rel=1e-6, abs=1e-8)
    assert pieces.card.metrics.test["cost"] == approx(whole.card.metrics.test["cost"])
    assert pieces.card.provenance.fingerprints == whole.card.provenance.fingerprints


@pytest.mark.parametrize("options", [*GIVEN_ALPHA, DEMING], ids=str)
def test_a_weight_is_a_count_of_repeats(options):
    frame = table(4).assign(w=np.random.default_rng(0).integers(0, 4, 300))
    repeated = linserve.train(frame.loc[frame.index.repeat(frame.w)], **options)
    assert figures(linserve.train(frame, weights="w", **options)) == approx(figures(repeated), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("options", GIVEN_ALPHA + CHOSEN_ALPHA, ids=str)
def test_held_out_rows_influence_nothing_that_they_measure(options):
    """Wreck all the held-out rows but one; what the trial fit says of that one must stay as it was."""
    frame = table(5)
    model = linserve.train(frame, **options)
    witness, *others = held_out_rows(model)
    frame.loc[others, ["a", "b", "y"]] *= 1000
    frame.loc[others, "won"] = 1 - frame.won[others]
    frame.loc[others, "city"] = "Arles"
    wrecked = linserve.train(frame, **options)
    assert wrecked.sample.scores[witness] == approx(model.sample.scores[witness], rel=1e-6)
    assert wrecked.card.metrics.test["cost"] != approx(model.card.metrics.test["cost"])


@pytest.mark.parametrize("options", [*GIVEN_ALPHA, DEMING], ids=str)
def test_a_stored_model_and_a_single_row_predict_as_the_fitted_batch_did(options, tmp_path):
    frame = table(6)
    model = linserve.train(frame, **options)
    linserve.Store(tmp_path).save(model, name="m")
    loaded = linserve.Store(tmp_path).load("m")
    expected = outputs(model, frame)
    assert np.array_equal(outputs(loaded, frame), expected)
    rows = frame[:20].astype(object).where(frame.notna(), None).to_dict("records")
    assert np.concatenate([outputs(loaded, [row]) for row in rows]) == approx(expected[:20], rel=1e-12)


@pytest.mark.parametrize("features", [FEATURES, "a*b,log(b):city,a^2", "city*kind,c"])
def test_the_summary_and_the_predictor_share_one_encoding(features):
    """The training cost comes from summaries of design columns, and evaluating from look-ups."""
    frame = table(7)
    model = linserve.train(frame, target="y", features=features)
    assert linserve.evaluate(model, frame)["cost"] == approx(model.card.metrics.train["cost"], rel=1e-9)


def test_eighty_mixed_columns_with_gaps_train_with_defaults_and_keep_every_row():
    rng, rows = np.random.default_rng(0), 1500
    frame = pd.DataFrame({f"n{k}": rng.normal(k, 1 + k, rows) for k in range(40)})
    levels, shares = ["common", "usual", "less", "rare", "rarest"], [0.5, 0.3, 0.195, 0.004, 0.001]
    frame = frame.assign(**{f"c{k}": rng.choice(levels, rows, p=shares) for k in range(38)}, Id=np.arange(1, rows + 1))
    frame["y"] = 3 * frame.n1 + 5 * (frame.c1 == "usual") + rng.normal(size=rows)
    model = linserve.train(with_gaps(frame, frame.columns[:-2:4], 0.1), target="y")
    assert model.card.rows.used == rows
    assert len(model.card.inputs) == 78
    assert model.card.metrics.test["r2"] > 0.95
