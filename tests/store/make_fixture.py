"""Write a store that every later release must still open: python -m tests.store.make_fixture tests/store/fixtures/NAME

Add a fixture when a release changes what is stored. Never remake one that a release has shipped with.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import linserve


def table(rows, seed):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(30, 200, rows).round(1), rng.integers(1, 90, rows)
    city, day = rng.choice(["Lyon", "Nice", "Évry"], rows), rng.integers(0, 700, rows)
    price = (2 * area - age + 40 * (city == "Nice") + day / 20 + rng.normal(0, 40, rows)).round(1)
    columns = {
        "area": area.tolist(),
        "age": [None if row % 5 == 0 else value for row, value in enumerate(age.tolist())],
        "city": [None if row % 7 == 0 else value for row, value in enumerate(city.tolist())],
        "sold": [str(np.datetime64("2024-01-01") + days) for days in day],
        "price": price.tolist(),
        "rooms": (area // 40 * (age % 3)).tolist(),
        "dear": (price > 200).tolist(),
        "band": np.array(["low", "middle", "high"])[np.digitize(price, [160, 260])].tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


KEEP_DAYS = 36_500
INPUTS = ["area", "age", "city", "sold"]
MODELS = {
    "linear": {"target": "price", "features": [*INPUTS, "area^2", "log(area)", "area:city"]},
    "ridge": {"target": "price", "features": INPUTS, "algorithm": "ridge"},
    "logistic": {"target": "dear", "features": INPUTS},
    "multinomial": {"target": "band", "features": INPUTS, "alpha": 0.01},
}
FORMAT_2_MODELS = {
    "poisson": {"target": "rooms", "features": ["city", "sold"], "algorithm": "poisson", "exposure": "area"},
    "negative_binomial": {"target": "rooms", "features": INPUTS, "algorithm": "negative_binomial"},
    "gamma": {"target": "area", "features": ["age", "month(sold)", "year(sold)"], "algorithm": "gamma"},
    "tweedie": {"target": "rooms", "features": ["area", "weekday(sold)"], "algorithm": "tweedie", "power": 1.2},
    "quantile": {"target": "price", "features": INPUTS, "algorithm": "quantile", "quantile": 0.8},
    "huber": {"target": "price", "features": INPUTS, "algorithm": "huber"},
    "logged": {"target": "log(area)", "features": ["age", "city"]},
    "cut": {"target": "dear", "features": INPUTS, "threshold": 0.3},
    "curves": {"target": "price", "features": [*INPUTS, "season(sold)", "curve(area):city"], "curves": True},
}
FORMAT_3_MODELS = {
    "limited": {"target": "rooms", "features": INPUTS, "algorithm": "poisson", "curves": True},
}


def answers(model, rows):
    """Everything that a model says about `rows`, as JSON holds it."""
    if model.card.classes:
        return {"labels": model.predict(rows).tolist(), "numbers": model.predict_proba(rows).tolist()}
    numbers = [model.predict(rows)]
    with suppress(linserve.LinserveError):
        numbers.append(model.interval(rows, 0.9))
    return {"labels": None, "numbers": np.column_stack(numbers).tolist()}


def make(folder):
    shutil.rmtree(folder / "store", ignore_errors=True)
    first, more, asked = table(100, 0), table(30, 1), table(8, 2)
    store, expected = linserve.Store(folder / "store"), {}
    for name, options in (MODELS | FORMAT_2_MODELS | FORMAT_3_MODELS).items():
        model = linserve.train(first, name=name, **options)
        expected[name] = {"answers": answers(model, asked), "card": store.save(model).to_dict()}
        if model.append_state:
            expected[name]["appended"] = answers(linserve.train(first + more, **options), asked)
    linserve.train(table(300, 3), name="deltas", store=store, weights="area", **MODELS["linear"])
    for seed in range(4, 17):
        model = linserve.train(table(1, seed), name="deltas", append=True, promote="always", store=store)
    store.prune("deltas", 1)
    sums = {"weights": model.sample.weights.sum(), "scores": model.sample.scores.sum()}
    expected["deltas"] = {"answers": answers(model, asked), "card": model.card.to_dict(), "sampled": 313, "sums": sums}
    store.save(store.load("ridge"))
    store.save(store.load("ridge"), promote="never")
    store.promote("ridge", 3, "staging")
    store.rollback("ridge")
    store.delete("ridge@2")
    store.save(store.load("huber"), promote="never")
    store.start_canary("huber", 2, 0.25)
    traffic = linserve.Traffic("curves", store)
    traffic.record(keep_days=KEEP_DAYS)
    traffic.feedback(more)
    expected["curves"]["live_rmse"] = traffic.measure().versions[0].metrics["rmse"]
    (folder / "expected.json").write_text(json.dumps({"asked": asked, "more": more, "models": expected}) + "\n")
    (folder / "store" / "reserve").unlink()


if __name__ == "__main__":
    make(Path(sys.argv[1]))
