import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import linserve
from tests.interop.samples import houses, prices, records, usual_preprocessing
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_every_route_copes_with_a_model_that_has_no_training_rows(tmp_path):
    table = houses()
    targets = {"price": (Ridge(), prices(table)), "floor": (LogisticRegression(), table.floor)}
    originals = {name: make_pipeline(usual_preprocessing(), e).fit(table, y) for name, (e, y) in targets.items()}
    for name, original in originals.items():
        linserve.Store(tmp_path).save(linserve.from_sklearn(original, name), name)
    with Server(tmp_path) as server:
        for name, original in originals.items():
            reply = server.post("/predict", json={"model": name, "instances": records(table) * 5, "explain": True})
            assert reply.json()["predictions"] == pytest.approx(original.predict(table).tolist() * 5)
            assert (
                server.post("/predict", json={"model": name, "instances": records(table), "interval": 0.9}).status_code
                == 422
            )
            assert server.get(f"/models/{name}/drift").json()["prediction"] is None
            for path in (
                "/models/{}/report",
                "/models/{}/versions",
                "/console/models/{}",
                "/console/models/{}/try",
                "/metrics",
            ):
                assert server.get(path.format(name)).status_code == 200
