"""Time a store with 1,000 models, and 1,000 versions of one: python -m tests.store.measure_scale [folder|s3]"""

import os
import statistics
import sys
import tempfile
import time

from linserve.store import Store
from tests.store.helpers import model
from tests.support.minio import Minio

COUNT = 1000


def report(label, calls):
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    print(f"{label:<44}{statistics.median(seconds[-100:]) * 1000:9.1f} ms", flush=True)


def measure(location):
    store, one = Store(location), model()
    report("save a new model (the last 100)", [lambda n=n: store.save(one, f"m{n}") for n in range(COUNT)])
    report("save a new version (the last 100)", [lambda: store.save(one, "deep")] * COUNT)
    report("promote", [lambda n=n: store.promote("deep", n) for n in range(1, 21)])
    report("load the live version, new process", [lambda: Store(location).load("deep")] * 5)
    report("list models, new process", [lambda: Store(location).models()] * 3)
    report("list versions, new process", [lambda: Store(location).versions("deep")] * 3)
    report("list models again", [store.models] * 5)
    report("list versions again", [lambda: store.versions("deep")] * 5)
    report("poll for changes", [store.states] * 100)
    report("prune to 10", [lambda: store.prune("deep", 10)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["s3"]:
            with Minio(scratch) as minio:
                for name in [name for name in os.environ if name.startswith("AWS_")]:
                    del os.environ[name]
                os.environ.update(minio.environment)
                measure(minio.location("scale"))
        else:
            measure(scratch)
