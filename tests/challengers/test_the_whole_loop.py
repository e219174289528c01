"""Traffic shifts, the alert fires, and a retrain replaces the live version: two servers, MinIO and Prometheus."""

import pytest

from tests.deploy.test_dashboard import Prometheus
from tests.deploy.tools import call, running
from tests.feedback.support import sales, trained
from tests.support.minio import Minio, use_s3
from tests.support.server import Server, eventually

pytestmark = pytest.mark.external

TRAFFIC = sales(1000, seed=1, shift=40).with_row_index("id")
FIRING = 'ALERTS{alertname="LinserveLiveError", alertstate="firing", version="1"}'


def predict(server, rows):
    return server.post("/predict", json={"instances": rows["area", "city"].rows(), "ids": rows["id"].to_list()}).json()


def performance(server):
    """On a busy machine a measurement takes long enough to be kept for a while, so this may lag."""
    return server.get("/models/houses/performance").json()


def test_a_retrain_wins_the_comparison_takes_a_canary_and_is_promoted(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        use_s3(monkeypatch, minio.port)
        trained(store := minio.location("store"))
        with Server(store) as one, Server(store) as other:
            prometheus = Prometheus(tmp_path, one.port)
            with running(prometheus.command, tmp_path / "prometheus.log"):
                assert one.put("/models/houses/recording").ok
                eventually(lambda: other.metric("linserve_recorded_rows_total") == 0)
                for server, rows in ((one, TRAFFIC[:300]), (other, TRAFFIC[300:600])):
                    assert predict(server, rows)["version"] == 1
                eventually(lambda: other.metric("linserve_recorded_rows_total", status="written") == 300)
                assert one.post("/feedback", data=TRAFFIC[:600]["id", "price"].write_csv()).ok
                eventually(lambda: call(prometheus.port, "/-/ready"))
                eventually(lambda: prometheus.values(FIRING), 90, pause=0.3)

                card = other.post("/train?like=houses&from_feedback=true&promote=never").json()
                assert (card["version"], card["rows"]["used"]) == (2, 600)
                assert one.post("/compare", json={"a": "houses", "b": "houses@2"}).json()["better"] == "b"

                assert one.put("/models/houses/canary", json={"version": 2, "share": 0.5}).ok
                versions = predict(one, TRAFFIC[600:])["versions"]
                assert eventually(lambda: predict(other, TRAFFIC[600:]).get("versions")) == versions
                assert one.post("/feedback", data=TRAFFIC[600:]["id", "price"].write_csv()).ok
                eventually(lambda: performance(one)["outcomes"] == 1000 and not performance(one)["unmatched"])
                live, canary = performance(one)["versions"]
                assert canary["rows"] == versions.count(2)
                assert canary["metrics"]["rmse"] < 12 < 35 < live["metrics"]["rmse"]

                assert other.put("/models/houses/aliases/live", json={"version": 2}).ok
                assert one.get("/models/houses/canary").json()["version"] is None
                eventually(lambda: predict(one, TRAFFIC[600:])["version"] == 2)
                eventually(lambda: not prometheus.values(FIRING), 60, pause=0.3)
