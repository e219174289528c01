"""What the Dockerfile installs, started as the manifests start it. No image is built."""

import fcntl
import http.client
import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import mkdtemp

import psutil
import pytest
from packaging.utils import canonicalize_name

from linserve.store.backends.s3 import Bucket
from tests.deploy.image import read_stages
from tests.deploy.tools import ROOT, call, manifest, retraining_job, run, running, server_pod, variables
from tests.support.minio import Minio, free_port, s3_environment, use_s3
from tests.support.server import eventually

pytestmark = pytest.mark.external

TOKEN = "test-token"
ADMIN = {"Authorization": f"Bearer {TOKEN}"}
HOUSES = (ROOT / "models/data/houses.csv").read_bytes()
ONE_ROW = {"model": "houses", "instances": [{"area": 100, "rooms": 2}]}
# How long a load balancer goes on choosing a pod that has been told to stop.
ROUTING_LAG = 3


@pytest.fixture(scope="session")
def image(tmp_path_factory, worker_id):
    """The last stage, installed once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "image"
    stages = read_stages(folder)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for stage in stages:
                stage.build()
            (folder / "built").touch()
    return stages[-1]


class Pod:
    """Plays the kubelet for one pod. Claims are shared by pods in one `folder`; `settings` are the operator's edits."""

    def __init__(self, image, folder, overlay, template=None, s3=None, **settings):
        self.image, self.overlay = image, overlay
        self.spec = (template or server_pod(overlay))["spec"]
        self.main = self.spec["containers"][0]
        self.folder = Path(mkdtemp(dir=folder))
        self.port = free_port()
        self._secrets = {"linserve-tokens": {"admin": TOKEN}, "linserve-s3": s3}
        self._settings = {"LINSERVE_HOST": "127.0.0.1", "LINSERVE_PORT": str(self.port), "LINSERVE_GRPC_PORT": "0"}
        self._settings |= settings
        self._volumes = {volume["name"]: self._volume(volume, folder) for volume in self.spec["volumes"]}

    def command(self, container, arguments=None):
        declared = self.image.declared
        own = container.get("command") or [*declared["ENTRYPOINT"], *container.get("args", declared["CMD"])]
        mounts = {m["mountPath"]: (self._volumes[m["name"]], m.get("readOnly")) for m in container["volumeMounts"]}
        env = variables(self.overlay, container, self._secrets) | self._settings
        return self.image.command(arguments or own, env, mounts)

    def execute(self, *arguments, check=True):
        return run(self.command(self.main, arguments), check)

    def run_to_completion(self):
        run(self.command(*self.spec["initContainers"]))
        return run(self.command(self.main), check=False)

    def probe(self, kind):
        return call(self.port, self.main[kind]["httpGet"]["path"])

    @contextmanager
    def serving(self, until="readinessProbe"):
        with running(self.command(self.main), self.folder / "log") as self.sandbox:
            eventually(lambda: self.probe(until), 120, pause=0.1)
            yield self

    def terminate(self):
        (first,) = psutil.Process(self.sandbox.pid).children()
        first.send_signal(signal.SIGTERM)

    def _volume(self, volume, shared):
        claim = volume.get("persistentVolumeClaim")
        folder = shared / claim["claimName"] if claim else self.folder / volume["name"]
        folder.mkdir(exist_ok=True)
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2770)
        if "configMap" in volume:
            for name, text in manifest(self.overlay, "ConfigMap", volume["configMap"]["name"])["data"].items():
                (folder / name).write_text(text)
        return folder


def test_the_image_agrees_with_the_manifests(image):
    pod = server_pod("base")["spec"]
    container, security = pod["containers"][0], pod["securityContext"]
    assert image.env["LINSERVE_HOST"] == "0.0.0.0"
    assert image.env["LINSERVE_PORT"] == str(container["ports"][0]["containerPort"])
    assert image.declared["EXPOSE"].split() == [str(port["containerPort"]) for port in container["ports"]]
    assert image.declared["USER"] == f"{security['runAsUser']}:{security['runAsGroup']}"
    assert image.declared["VOLUME"] == [mount["mountPath"] for mount in container["volumeMounts"]]
    # Docker gives a new volume the owner of the folder that it covers.
    assert (image.root / "data").stat().st_uid == security["runAsUser"]


def test_every_installed_package_is_pinned(image):
    installed = {path.stem for path in image.root.glob("opt/*/lib/*/site-packages/*.dist-info")}
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements/constraints.txt").read_text(), re.MULTILINE)
    pinned = {canonicalize_name(f"{name}-{version}") for name, version in pins}
    assert [name.split("-")[0] for name in installed if canonicalize_name(name) not in pinned] == ["linserve"]


def test_it_serves_on_a_read_only_root_and_an_update_drops_no_request(image, tmp_path):
    old, new = Pod(image, tmp_path, "base"), Pod(image, tmp_path, "base")
    assert old.execute("id", "-u").stdout == "10001\n"
    assert "Read-only file system" in old.execute("touch", "/opt/linserve/file", check=False).stderr
    assert old.execute(*image.declared["HEALTHCHECK"], check=False).returncode == 1

    with old.serving():
        old.execute(*image.declared["HEALTHCHECK"])
        train = (old.port, "/train?name=houses&target=price", "POST")
        assert call(*train, data=HOUSES).status_code == 401
        assert call(*train, data=HOUSES, headers=ADMIN).status_code in (201, 202)
        eventually(lambda: call(old.port, "/predict", "POST", json=ONE_ROW), 120, pause=0.2)
        # The plots are what wants to write under HOME.
        assert call(old.port, "/models/houses/report", headers=ADMIN).status_code == 200
        with new.serving():
            replies = update_under_traffic(old, new)

    assert old.sandbox.returncode == 0
    assert {port for port, _, _ in replies} == {old.port, new.port}
    assert {status for _, status, _ in replies} == {200}
    assert len({tuple(body["predictions"]) for _, _, body in replies}) == 1
    # A library that finds no folder to write to only warns.
    assert not re.search(r'Traceback|MPLCONFIGDIR|"event": "server"|"level": "error"', (old.folder / "log").read_text())


def update_under_traffic(old, new):
    """As behind a Service: an open connection stays with its pod, and new ones follow the routing, which lags."""
    switch = time.monotonic() + ROUTING_LAG

    def client():
        replies = []
        with closing(http.client.HTTPConnection("127.0.0.1", old.port, timeout=60)) as connection:
            while old.sandbox.poll() is None:
                if connection.sock is None and time.monotonic() > switch:
                    connection.port = new.port
                connection.request("POST", "/predict", json.dumps(ONE_ROW))
                reply = connection.getresponse()
                replies.append((connection.port, reply.status, json.load(reply)))
                time.sleep(0.01)
                assert time.monotonic() < switch + old.spec["terminationGracePeriodSeconds"]
        return replies

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        time.sleep(0.3)
        old.terminate()
        return [reply for done in clients for reply in done.result()]


def test_production_serves_what_the_cron_job_trains_and_a_held_back_version_is_not_retried(
    image, tmp_path, monkeypatch
):
    with Minio(tmp_path / "minio") as minio:
        use_s3(monkeypatch, minio.port)
        settings = {"LINSERVE_STORE": minio.location("store"), "TRAINING_DATA": minio.location("training")}

        def retrain(table):
            bucket = Bucket(settings["TRAINING_DATA"])
            bucket.create("houses.toml", (ROOT / "models/houses.toml").read_bytes())
            bucket.delete("data/houses.csv")
            bucket.create("data/houses.csv", table)
            pod = Pod(image, tmp_path, "production", retraining_job()["template"], minio.environment, **settings)
            return pod.run_to_completion()

        with Pod(image, tmp_path, "production", s3=minio.environment, **settings).serving() as server:
            trained = retrain(HOUSES)
            assert trained.returncode == 0, trained.stderr
            eventually(lambda: call(server.port, "/predict", "POST", json=ONE_ROW))

            held_back = retrain(b"\n".join(HOUSES.splitlines()[:7]))
            rule = retraining_job()["podFailurePolicy"]["rules"][0]
            assert (held_back.returncode, rule["action"]) == (3, "FailJob")
            assert held_back.returncode in rule["onExitCodes"]["values"]
            assert "linserve promote houses@2" in " ".join((held_back.stdout + held_back.stderr).split())
            assert call(server.port, "/predict", "POST", json=ONE_ROW).json()["version"] == 1


def test_a_pod_with_wrong_keys_is_not_ready_and_logs_why(image, tmp_path):
    with Minio(tmp_path / "minio") as minio:
        wrong = s3_environment(minio.port) | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
        pod = Pod(image, tmp_path, "production", s3=wrong, LINSERVE_STORE=minio.location("store"))
        with pod.serving(until="livenessProbe"):
            eventually(lambda: "SignatureDoesNotMatch" in (pod.folder / "log").read_text(), 60)
            assert pod.probe("readinessProbe").status_code == 503
