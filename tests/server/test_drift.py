import time
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import linserve
from linserve.server.app import create_app
from linserve.server.models.cache import Identity, LoadedModel
from linserve.server.monitoring.drift import MOST_FULL_SAMPLES, Drift
from linserve.server.monitoring.sampling import FEWEST_ROWS, MOST_ROWS, Sampler
from linserve.server.monitoring.stability import edges_of, histogram, refusal_index, seen_once, stability_index
from linserve.server.settings import Settings
from linserve.store import Store
from tests.support.server import eventually

ZIPF = 1 / np.arange(1, 301) / (1 / np.arange(1, 301)).sum()
POPULATIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tail": lambda rng, n: rng.lognormal(sigma=3, size=n),
    "timestamps": lambda rng, n: 1.8e9 + rng.uniform(0, 60, n),
    "rare flag": lambda rng, n: 1.0 * (rng.random(n) < 0.03),
    "counts": lambda rng, n: 1.0 * rng.poisson(3, n),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
    "300 even levels": lambda rng, n: 1.0 * rng.integers(300, size=n),
    "300 skewed levels": lambda rng, n: 1.0 * rng.choice(300, n, p=ZIPF),
}


def index(training, live, category=False):
    if category:
        live = np.where(np.isin(live, training), live, -1)
    edges = edges_of(training)[None]
    counts = [histogram(values[:, None], edges) for values in (training, live)]
    return stability_index(*counts, len(live), category * seen_once(training, edges[0])[None])[0]


@pytest.mark.parametrize("population", POPULATIONS)
def test_unshifted_data_never_fires(population):
    rng, draw = np.random.default_rng(1), POPULATIONS[population]
    for rows in (5, 17, 60, 400, 5000):
        for live_rows in (500, 5000):
            assert max(index(draw(rng, rows), draw(rng, live_rows), "levels" in population) for _ in range(15)) < 0.1


def test_with_many_rows_it_is_the_textbook_index():
    rng = np.random.default_rng(2)
    training = rng.permutation(np.repeat([0.0, 1, 2], [5000, 3000, 2000]))
    live = np.repeat([0.0, 1, 2], [2000, 3000, 5000])
    assert index(training, live) == pytest.approx(2 * 0.3 * np.log(5 / 2), abs=0.002)


def test_shifts_of_each_kind_are_found():
    rng = np.random.default_rng(3)
    normal, levels = rng.normal(size=(2, 1000)), 1.0 * rng.integers(4, size=(2, 1000))
    assert index(normal[0], normal[1] + 1) > 0.25
    assert index(normal[0], normal[1] * 2) > 0.25
    assert index(normal[0][:17], normal[1] + 10) > 0.25
    assert index(normal[0], np.where(normal[1][::-1] > 0.5, np.nan, normal[1])) > 0.25
    assert index(levels[0], np.minimum(levels[1], 2), category=True) > 0.25
    assert index(levels[0], levels[1] + 1, category=True) > 0.25


def test_rounding_moves_no_repeated_value():
    values = np.tile([0.1, 0.7, 2.3], 300)
    assert index(values, np.nextafter(values, 9)) == index(values, np.nextafter(values, -9)) == 0


@pytest.mark.parametrize("sizes", [[1] * 30_000, [30_000], [300] * 100, [1] * 5000 + [20_000] + [1] * 5000])
def test_the_sample_is_bounded_and_uniform_even_over_sorted_rows(sizes):
    rows = np.arange(30_000.0)[:, None]
    sampler = Sampler(1)
    for piece in np.split(rows, np.cumsum(sizes)[:-1]):
        sampler.offer(piece, -piece)
    cells, scores = sampler.sample()
    assert MOST_ROWS / 3 < len(np.unique(cells)) == len(cells) == sampler.kept < MOST_ROWS * 1.2
    assert (scores == -cells).all()
    # Each bound is over six standard deviations away.
    assert np.mean(cells < 10_000) == pytest.approx(1 / 3, abs=0.15)
    assert np.mean(cells % 2) == pytest.approx(1 / 2, abs=0.15)


def homes(rows, seed, shift=0):
    rng = np.random.default_rng(seed)
    area, city = rng.normal(100 + shift, 20, rows), rng.choice(["Lyon", "Nice", "Paris"], rows)
    prices = area + 5 * (city == "Nice") + rng.normal(size=rows)
    return [
        {"area": a, "city": c, "price": p}
        for a, c, p in zip(area.tolist(), city.tolist(), prices.tolist(), strict=True)
    ]


def test_drift_is_shared_by_workers_and_names_the_shifted_input(shared_server):
    server = shared_server
    Store(server.store).save(linserve.train(homes(1000, 0), target="price"), "drifting")
    server.put("/models/drifting/aliases/live", json={"version": 1})

    def after(batches, shift, total):
        for seed in range(batches):
            server.post("/predict?model=drifting", json={"instances": homes(50, total + seed, shift)})
        return eventually(lambda: (found := server.get("/models/drifting/drift").json())["rows"] == total and found)

    assert after(9, 0, 450)["inputs"] == {"area": None, "city": None}
    assert server.metric("linserve_feature_drift", model="drifting") is None
    assert after(3, 0, 600) == {
        "model": "drifting",
        "version": 1,
        "window_seconds": 3600,
        "rows": 600,
        "min_rows": 500,
        "inputs": {"area": 0, "city": 0},
        "prediction": 0,
        "requests": 12,
        "refused": {"area": 0, "city": 0},
        "time_inputs": [],
    }
    shifted = after(20, 40, 1600)
    assert shifted["inputs"]["city"] == 0 < 0.25 < min(shifted["inputs"]["area"], shifted["prediction"])
    gauges = {s.labels["feature"]: s.value for s in server.samples("linserve_feature_drift", model="drifting")}
    assert gauges == shifted["inputs"] | {"(prediction)": shifted["prediction"]}


def test_old_rows_leave_the_window(tmp_path, monkeypatch):
    Store(tmp_path).save(linserve.train(homes(300, 0), target="city"))
    with closing(create_app(Settings(store=str(tmp_path)))) as app:
        client = app.test_client()
        client.post("/predict", json={"instances": homes(600, 1)})
        eventually(lambda: client.get("/models/default/drift").json["prediction"] == 0)
        clock = SimpleNamespace(**vars(time) | {"monotonic": lambda: time.monotonic() + 3600})
        monkeypatch.setattr("linserve.server.monitoring.drift.time", clock)
        assert client.get("/models/default/drift").json["rows"] == 0
        assert "linserve_feature_drift{" not in client.get("/metrics").text


def test_time_passing_is_not_drift_but_dates_from_before_training_are(tmp_path):
    def dated(first, days, seed, shift=0):
        rows = enumerate(homes(600, seed, shift))
        return [
            row | {"sold": str(np.datetime64(first) + np.timedelta64(n % days, "D")), "price": row["price"] + n}
            for n, row in rows
        ]

    model = linserve.train(dated("2020-01-01", 600, 0), target="price")
    with closing(create_app(Settings(store=str(tmp_path)))) as app:

        def drifted(name, rows):
            Store(tmp_path).save(model, name)
            client = app.test_client()
            eventually(lambda: client.post(f"/predict?model={name}", json={"instances": rows}).status_code == 200)
            found = eventually(lambda: (reply := client.get(f"/models/{name}/drift").json)["rows"] and reply)
            indexes = found["inputs"] | {"prediction": found["prediction"]}
            return {feature for feature, value in indexes.items() if value > 0.1}

        assert drifted("today", dated("2021-08-20", 1, 1)) == set()
        assert drifted("later", dated("2025-01-01", 7, 1)) == set()
        assert drifted("larger", dated("2025-01-01", 7, 1, shift=40)) == {"area", "prediction"}
        assert drifted("epoch", dated("1970-01-01", 1, 1)) == {"sold", "prediction"}


@pytest.fixture
def served(tmp_path):
    """Serves a model, sends it each batch of rows, and returns the client."""
    with closing(create_app(Settings(store=str(tmp_path)))) as app:

        def serve(model, batches, name="homes"):
            client = app.test_client()
            Store(tmp_path).save(model, name)
            client.put(f"/models/{name}/aliases/live", json={"version": 1})
            for rows in batches:
                client.post(f"/predict?model={name}", json={"instances": rows})
            eventually(lambda: client.get(f"/models/{name}/drift").json["requests"] == len(batches))
            return client

        yield serve


@pytest.mark.parametrize(
    ("name", "value"), [("city", "Lille"), ("city", None), ("area", None), ("area", "large")], ids=str
)
def test_refused_values_count_in_the_api_the_metrics_and_the_console(served, name, value):
    batches = [homes(10, seed) for seed in range(1, 101)]
    for rows in batches[:31]:
        rows[3][name] = value
    client = served(linserve.train(homes(1000, 0), target="price"), batches)
    found = client.get("/models/homes/drift").json
    (other,) = {"area", "city"} - {name}
    assert (found["rows"], found["refused"]) == (690, {name: 31, other: 0})
    assert found["inputs"][name] > 0.25 > found["inputs"][other] == found["prediction"] == 0
    text = client.get("/metrics").text
    assert f'linserve_feature_drift{{feature="{name}",model="homes"}} {found["inputs"][name]}\n' in text
    assert f'linserve_feature_refused_ratio{{feature="{name}",model="homes"}} 0.31\n' in text
    page = client.get("/console/models/homes/drift").text
    row = next(row for row in page.split("<tr>") if f">{name}</th>" in row)
    assert "31 (31%)" in row
    assert ">shifted<" in row


def test_an_input_for_which_every_request_is_refused_has_drifted(served):
    client = served(linserve.train(homes(100, 0), target="price"), [[{"area": 90, "city": "Lille"}]] * 12)
    found = client.get("/models/homes/drift").json
    assert found["inputs"]["city"] > 0.25
    assert found["inputs"]["area"] is found["prediction"] is None
    assert ">shifted<" in client.get("/console/models/homes/drift").text


def test_a_stray_refusal_is_not_drift_and_more_refusals_are_more_drift():
    assert refusal_index(1, 2) == refusal_index(2, 2) == refusal_index(50, 10**6) == 0
    indexes = [refusal_index(refused, 10_000) for refused in (10, 100, 200, 450, 10_000)]
    assert 0 < indexes[0] < indexes[1] < 0.1 < indexes[2] < 0.25 < indexes[3] < indexes[4] < 20


def test_a_year_is_time_only_while_live_rows_are_of_the_present(served):
    def in_years(sold, built, seed):
        rng = np.random.default_rng(seed)
        years = zip(homes(600, seed), rng.choice(sold, 600).tolist(), rng.choice(built, 600).tolist(), strict=True)
        return [row | {"sold": s, "built": b, "price": row["price"] + 30 * (s - 2010) + b / 9} for row, s, b in years]

    past, old = range(2010, 2025), range(1900, 2020)
    model = linserve.train(in_years(past, old, 0), target="price")

    def drifted(name, rows):
        found = served(model, [rows], name).get(f"/models/{name}/drift").json
        indexes = found["inputs"] | {"prediction": found["prediction"]}
        return {feature for feature, value in indexes.items() if value > 0.1}, found["time_inputs"]

    assert drifted("replayed", in_years(past, old, 1)) == (set(), [])
    assert drifted("this-year", in_years([2024], old, 1)) == (set(), ["sold"])
    assert drifted("next-years", in_years([2025, 2026], old, 1)) == (set(), ["sold"])
    assert drifted("new-houses", in_years([2025], range(2000, 2015), 1)) == ({"built"}, ["sold"])
    assert drifted("back-dated", in_years([2011], old, 1)) == ({"sold", "prediction"}, [])
    assert drifted("mistyped", in_years([20250], old, 1))[0] == {"sold", "prediction"}
    page = served(model, [in_years([2030], old, 1)]).get("/console/models/homes/drift").text
    assert "later dates and years are ignored" in page


@pytest.mark.parametrize(("start", "span"), [(1.7e9, 3e7), (1.7e12, 3e10), (2024_01, 6)])
def test_a_unix_time_or_a_numbered_month_passes_without_drift(served, start, span):
    def since(first, seed):
        times = (first + np.random.default_rng(seed).integers(0, span, 600)).tolist()
        return [row | {"at": float(at)} for row, at in zip(homes(600, seed), times, strict=True)]

    model = linserve.train(since(start, 0), target="price", features=["area", "at"])
    later = served(model, [since(start + span, 1)], "later").get("/models/later/drift").json
    assert (later["inputs"]["at"], later["prediction"], later["time_inputs"]) == (0, 0, ["at"])
    other_unit = served(model, [since(start * 1000, 1)], "other").get("/models/other/drift").json
    assert other_unit["inputs"]["at"] > 1


def test_samples_of_many_models_are_small_and_the_busiest_is_counted_first(tmp_path, monkeypatch):
    store, model = Store(tmp_path / "store"), linserve.train(homes(100, 0), target="price")
    store.save(model, "busy")
    drift = Drift(store, tmp_path, 3600)
    models = [LoadedModel(Identity(name, 1, "origin"), model, None) for name in [*map(str, range(300)), "busy"]]
    tracemalloc.start()
    for loaded in models:
        drift.observe(loaded, np.zeros((1000, 2)), np.zeros((1000, 1)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.5 * 3 * 8 * (MOST_FULL_SAMPLES * MOST_ROWS + 300 * FEWEST_ROWS)

    for _ in range(10_000):
        drift.observe(models[-1], np.zeros((1, 2)), np.zeros((1, 1)))
    monkeypatch.setattr("linserve.server.monitoring.drift.FLUSH_BUDGET", 0)
    drift.flush()
    assert [(found.identity.name, found.rows) for found in drift.measures(m.identity for m in models)] == [
        ("busy", 11_000)
    ]
