"""A real Prometheus scrapes a real server, and is then asked everything that the dashboard asks."""

import json
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from string import Template

import numpy as np
import pytest
import yaml

from tests.deploy.tools import DEPLOY, call, read_yaml, run, running, tool
from tests.support.minio import free_port
from tests.support.server import Server, eventually

pytestmark = pytest.mark.external

DASHBOARD = json.loads((DEPLOY / "grafana/linserve.json").read_text())
QUERIES = [(panel["title"], target["expr"]) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
# What Grafana puts in at first, with windows that cover the whole test.
CHOSEN = {"job": "linserve", "namespace": ".*", "model": ".*", "__range": "1h", "__rate_interval": "1h"}
GOOD, ROWS, BAD = 200, 5, 7


class Prometheus:
    """The shipped configuration and rules, pointed at a loopback port and scraping every second."""

    def __init__(self, folder, target):
        config = read_yaml("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{target}"]}]
        (folder / "prometheus.yml").write_text(yaml.dump(config))
        self.port = free_port()
        self.command = [
            tool("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'series'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def ask(self, path, **parameters):
        reply = call(self.port, f"/api/v1/{path}", params=parameters)
        assert reply, reply.text
        return reply.json()["data"]

    def values(self, query, at=None):
        found = self.ask("query", query=Template(query).substitute(CHOSEN), time=at)["result"]
        return [float(series["value"][1]) for series in found]

    def next_scrape(self):
        """Wait for a scrape that begins after now and succeeds, and return its time."""
        query = f"timestamp(up) > {time.time()} and up == 1"
        return eventually(lambda: self.values(query), 120, pause=0.3)[0]


def train(server, name):
    x = np.random.default_rng(0).normal(size=(400, 2))
    reply = server.post("/train", json={"name": name, "X": x.tolist(), "y": (x[:, 0] ** 3 + x[:, 1]).tolist()})
    assert reply.status_code == 201


def send_traffic(server):
    """Predictions far from the training rows with their outcomes, some bad ones, and a training job of each outcome."""
    batches = np.random.default_rng(1).normal(3, size=(GOOD, ROWS, 2)).tolist() + [[[1, "many"]]] * BAD
    assert server.put("/models/curve/recording").ok
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda x: server.post("/predict", json={"model": "curve", "instances": x}), batches))
    assert [reply.status_code for reply in replies] == [200] * GOOD + [422] * BAD
    ids = [each for reply in replies[:GOOD] for each in reply.json()["ids"]]
    actuals = [x**3 + z for rows in batches[:GOOD] for x, z in rows]
    assert server.post("/feedback", json={"model": "curve", "ids": ids, "actuals": actuals}).ok
    train(server, "other")
    assert server.post("/train?target=absent", data="a,b\n1,2\n2,3\n3,5\n").status_code == 422
    eventually(lambda: server.metric("linserve_feature_drift", model="curve"))
    eventually(lambda: server.metric("linserve_labelled_rows", model="curve") == GOOD * ROWS, 60)


def test_every_query_has_data_and_the_totals_are_the_requests_sent(tmp_path):
    with Server(tmp_path / "store", workers=2, train_wait=120) as server:
        train(server, "curve")
        prometheus = Prometheus(tmp_path, server.port)
        with running(prometheus.command, tmp_path / "prometheus.log"):
            eventually(lambda: call(prometheus.port, "/-/ready"), 120, pause=0.2)
            prometheus.next_scrape()
            send_traffic(server)
            prometheus.next_scrape()
            # At the very time of a scrape, `increase` has nothing to extrapolate.
            at = prometheus.next_scrape()
            answers = [(title, prometheus.values(query, at)) for title, query in QUERIES]
            # A model with no traffic has no percentile, so one series of a panel may be NaN, but not all.
            assert [title for title, values in answers if all(map(math.isnan, values))] == []
            check_totals(dict(answers), prometheus)
            check_variables(prometheus)
            check_alerts(prometheus)
        run([tool("promtool"), "check", "metrics"], input=server.get("/metrics").text)


def check_totals(panels, prometheus):
    totals = {
        "Servers up": 1,
        "Predictions answered": GOOD,
        "Rows predicted": GOOD * ROWS,
        "Server errors": 0,
        "Failed training jobs": 1,
    }
    assert {title: panels[title][0] for title in totals} == pytest.approx(totals, rel=1e-4)
    assert prometheus.values('sum(linserve_request_duration_seconds_count{route="/predict"})') == [GOOD + BAD]
    assert prometheus.values("sum(linserve_predict_errors_total)") == [BAD]


def check_variables(prometheus):
    found = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            found[variable["name"]] = prometheus.ask(f"label/{label}/values", **{"match[]": metric})
    assert found == {"job": ["linserve"], "namespace": [], "model": ["curve", "other"]}


def check_alerts(prometheus):
    """The rules read the real series, and see the drift, the live error and the failed job."""

    def raised():
        return {alert["labels"]["alertname"]: alert["annotations"] for alert in prometheus.ask("alerts")["alerts"]}

    eventually(lambda: raised().keys() >= {"LinserveDrift", "LinserveLiveError", "LinserveTrainingFailed"})
    assert " of curve has moved" in raised()["LinserveDrift"]["summary"]
    assert not raised().keys() & {"LinserveDown", "LinserveErrors", "LinserveStoreStale", "LinserveModelNotLoading"}
    assert {rule["health"] for rule in prometheus.ask("rules")["groups"][0]["rules"]} == {"ok"}
