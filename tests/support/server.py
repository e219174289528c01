"""A real `linserve serve`, or the plain Flask app under a WSGI server, behind one small client.

    with Server(tmp_path / "store", workers=2) as server:
        assert server.post("/predict", json={...}).status_code == 200

Settings are keyword arguments. `way="flask"` runs `create_app()` under gunicorn's threaded worker instead.
Starting waits for /readyz, or with `ready=False` only for /healthz.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

WAYS = ("serve", "flask")


def eventually(check, seconds=60, pause=0.02):
    """The first true result of `check()`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    python = sys.executable

    def __init__(self, store, way="serve", env=None, ready=True, **settings):
        self.store = store
        self.way = way
        self.probe = "/readyz" if ready else "/healthz"
        self.folder = Path(tempfile.mkdtemp(prefix="server-"))
        self.tmp = self.folder / "tmp"
        self.tmp.mkdir()
        # The trainer gives way to other work, so on a busy machine it can outlast the default wait.
        settings = {"store": store, "port": 0, "workers": 1, "train_wait": 55} | settings
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("LINSERVE_")}
        self.env |= {f"LINSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        self.env |= {"TMPDIR": str(self.tmp)} | (env or {})

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        if self.way == "serve":
            self._spawn(["linserve", "serve"])
            started = eventually(lambda: self._running() and self.events("started"))[0]
            self.url, self.grpc_address = started["url"], started.get("grpc")
        else:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                options = f"--bind fd://{listener.fileno()} --threads 32 --no-control-socket"
                self._spawn(["gunicorn", *options.split(), "linserve.server.app:create_app()"], [listener.fileno()])
        self.port = int(self.url.rpartition(":")[2])
        eventually(lambda: self.get(self.probe).ok)
        return self

    def stop(self):
        """SIGTERM, and SIGKILL for whatever outlasts it. Returns the exit status."""
        family = self.family()
        self.process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        return self.process.wait()

    def request(self, method, path, **arguments):
        """Each request has a connection of its own, so any worker may answer. It takes what `requests` takes."""
        with requests.Session() as session:
            session.trust_env = False
            defaults = {"timeout": 60, "verify": self.env.get("LINSERVE_TLS_CERT", True)}
            return session.request(method, self.url + path, **defaults | arguments)

    def get(self, path, **arguments):
        return self.request("GET", path, **arguments)

    def post(self, path, **arguments):
        return self.request("POST", path, **arguments)

    def put(self, path, **arguments):
        return self.request("PUT", path, **arguments)

    def delete(self, path, **arguments):
        return self.request("DELETE", path, **arguments)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def samples(self, name, **labels):
        """The samples of /metrics that have this name and these labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [
            s for family in families for s in family.samples if s.name == name and labels.items() <= s.labels.items()
        ]

    def metric(self, name, **labels):
        """Their sum, or None if there are none."""
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None

    @property
    def output(self):
        return (self.folder / "stdout").read_text()

    @property
    def log(self):
        return (self.folder / "stderr").read_text()

    def events(self, name):
        lines = [line for line in self.log.splitlines(keepends=True) if line.startswith("{") and line.endswith("\n")]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def family(self):
        """The master and every process below it."""
        if self.process.poll() is not None:
            return []
        master = psutil.Process(self.process.pid)
        return [master, *master.children(recursive=True)]

    def workers(self):
        master = psutil.Process(self.process.pid)
        found = []
        for child in master.children():
            with suppress(psutil.Error):
                found += [child] if child.cmdline() == master.cmdline() else []
        return found

    def _spawn(self, module_and_arguments, fds=()):
        with (self.folder / "stdout").open("w") as stdout, (self.folder / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                [self.python, "-m", *module_and_arguments],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=fds,
            )

    def _running(self):
        assert self.process.poll() is None, self.log
        return True
