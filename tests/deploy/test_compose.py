"""compose.yaml as Compose itself reads it. No container runs."""

import json
import os
from pathlib import Path

import pytest

from tests.deploy.tools import BARE, DEPLOY, read_yaml, run, tool

pytestmark = pytest.mark.external

SECRETS = {"LINSERVE_ADMIN_TOKEN": "test-token", "GRAFANA_PASSWORD": "test-password"}


def config(home, secrets, check=True):
    command = [tool("docker-compose"), "--env-file", os.devnull, "--file", DEPLOY / "compose.yaml", "config"]
    return run([*command, "--format", "json"], check, env=BARE | {"HOME": str(home)} | secrets)


@pytest.mark.parametrize("name", SECRETS)
def test_it_refuses_to_start_without_each_secret(tmp_path, name):
    refused = config(tmp_path, SECRETS | {name: ""}, check=False)
    assert refused.returncode != 0
    assert name in refused.stderr


def test_ports_are_on_loopback_and_the_parts_find_each_other(tmp_path):
    read = config(tmp_path, SECRETS)
    assert not read.stderr
    services = json.loads(read.stdout)["services"]
    ports = {f"{name}:{port['target']}": port["host_ip"] for name in services for port in services[name]["ports"]}
    assert ports == dict.fromkeys(["linserve:8000", "prometheus:9090", "grafana:3000"], "127.0.0.1")

    assert read_yaml("prometheus/prometheus.yml")["scrape_configs"][0]["static_configs"][0]["targets"][0] in ports
    source = read_yaml("grafana/provisioning/datasources/prometheus.yaml")["datasources"][0]
    assert source["url"].removeprefix("http://") in ports

    mounts = {v["target"]: v["source"] for s in services.values() for v in s["volumes"] if v["type"] == "bind"}
    assert all(Path(source).exists() for source in mounts.values())
    dashboards = read_yaml("grafana/provisioning/dashboards/linserve.yaml")["providers"][0]["options"]["path"]
    assert f"{dashboards}/linserve.json" in mounts
