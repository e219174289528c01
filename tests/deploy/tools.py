"""The outside programs that the deployment files are checked with."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import requests
import yaml

from tests.support.environments import TOOLS

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
# Nothing of the caller's reaches a tool: no cluster, no proxy, no cloud keys.
BARE = {"PATH": os.defpath}


def tool(name):
    """Those under .tools come first, since a version manager's shim on PATH may not run."""
    folders = [TOOLS / "kubernetes/bin", TOOLS / "image/bin", os.environ["PATH"]]
    program = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert program, f"These tests need {name}. docs/operations.md says how to install it."
    return program


def run(command, check=True, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **{"env": BARE} | arguments)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@contextmanager
def running(command, log):
    """A process that is killed, with all below it, on leaving. Its output is shown if the block fails."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=BARE, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    except BaseException:
        print(log.read_text()[-5000:])
        raise
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()


def call(port, path, method="GET", **arguments):
    """The reply from a loopback port, or None while nothing listens there. A failed reply is false, too."""
    with requests.Session() as session, suppress(requests.ConnectionError):
        session.trust_env = False
        return session.request(method, f"http://127.0.0.1:{port}{path}", timeout=120, **arguments)
    return None


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@cache
def manifests(overlay):
    built = run([tool("kubectl"), "kustomize", DEPLOY / "kubernetes" / overlay])
    assert not built.stderr
    return list(yaml.safe_load_all(built.stdout))


def manifest(overlay, kind, name=None):
    (found,) = (m for m in manifests(overlay) if m["kind"] == kind and name in (None, m["metadata"]["name"]))
    return found


def server_pod(overlay):
    return manifest(overlay, "Deployment")["spec"]["template"]


def retraining_job():
    return manifest("production", "CronJob")["spec"]["jobTemplate"]["spec"]


def variables(overlay, container, secrets):
    """The environment that the kubelet would give the container, where `secrets` maps names to their data."""
    found = {}
    for source in container["envFrom"]:
        if "configMapRef" in source:
            found |= manifest(overlay, "ConfigMap", source["configMapRef"]["name"])["data"]
        else:
            found |= secrets[source["secretRef"]["name"]]
    for entry in container.get("env", []):
        reference = entry["valueFrom"]["secretKeyRef"]
        if reference["key"] in secrets[reference["name"]] or not reference.get("optional"):
            found[entry["name"]] = secrets[reference["name"]][reference["key"]]
    return found
