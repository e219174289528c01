"""Models whose every prediction gives their version away, and threads that keep asking them."""

import http.client
import json
import os
import threading
import time
from dataclasses import replace

import numpy as np

from linserve.store.format.version_file import version_key
from tests.support.handmade import AREA, make_model

SOAK = os.environ.get("LINSERVE_SOAK") == "1"
ONE_ROW = {"instances": [[2.0]]}


def constant(value, name="houses"):
    """A one-input model that always predicts `value`."""
    model = make_model([AREA], name=name)
    return replace(
        model, parameters=replace(model.parameters, intercept=np.array([float(value)]), weights=np.zeros((1, 1)))
    )


def save_versions(store, count, name="houses"):
    """Versions from 1, each predicting its own number. The last is live."""
    for version in range(1, count + 1):
        store.save(constant(version, name), promote="always")


def predicted(server, reference="houses"):
    """The one-row prediction, or the status if it is refused."""
    reply = server.post("/predict", json=ONE_ROW | {"model": reference})
    return reply.json()["predictions"][0] if reply.ok else f"status {reply.status_code}"


def damage(folder, name, version):
    """Flip the bytes of a stored version. Returns a function that mends it."""
    path = folder / version_key(name, version)
    sound = path.read_bytes()
    path.write_bytes(bytes(byte ^ 0x55 for byte in sound))
    return lambda: path.write_bytes(sound)


class Traffic:
    """Requests on kept-alive connections while in the `with` block. It notes replies, failures and latencies."""

    def __init__(self, server, threads=4, path="/predict", body=ONE_ROW | {"model": "houses"}, pause=0.0):
        self.replies, self.failures, self.seconds = [], [], []
        self._request = ("POST", path, json.dumps(body).encode()) if body else ("GET", path)
        self._port = server.port
        self._pause = pause
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(threads)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def latency(self):
        median, high, most = np.percentile(self.seconds, [50, 99, 100]) * 1000
        return f"{len(self.seconds):,} requests, median {median:.1f} ms, p99 {high:.1f} ms, slowest {most:.0f} ms"

    def _run(self):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        while not self._done.wait(self._pause):
            started = time.monotonic()
            try:
                connection.request(*self._request)
                reply = connection.getresponse()
                (self.replies if reply.status == 200 else self.failures).append(json.loads(reply.read()))
                self.seconds.append(time.monotonic() - started)
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(error)
                connection.close()
        connection.close()
