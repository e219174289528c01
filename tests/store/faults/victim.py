"""A writer for the kill test. It changes a store without end, and prints each step as it starts and ends."""

import itertools
import json
import os
import random
import sys

import numpy as np

from linserve.options import Options
from linserve.store import Store, writer
from linserve.tables import Arrays
from linserve.training import train_model

X = np.random.default_rng(0).normal(size=(2000, 5))


def say(event, **details):
    os.write(1, json.dumps({"event": event, **details}).encode() + b"\n")


def train(slope):
    """A model whose first coefficient tells which training it came from."""
    return train_model(Arrays(X, slope * X[:, 0]), Options(name="m", target="y", seed=slope))


def run(location, first_slope):
    # The only thing changed from real use: waiting a second for each dead writer would make most kills land there.
    writer.CLAIM_SECONDS = 0.02
    store, rng, alias = Store(location), random.Random(first_slope), f"a{first_slope}"
    train(1)
    say("ready")
    sys.stdin.readline()
    for slope in itertools.count(first_slope):
        say("training")
        model = train(slope)
        say("storing")
        version = store.save(model, promote="never").version
        say("stored", version=version, slope=slope)
        say("promoting")
        store.promote("m", version, alias)
        say("promoted", version=version, alias=alias)
        store.promote("m", version)
        if rng.random() < 0.3:
            say("storing")
            doomed = store.save(model, promote="never").version
            say("deleting", version=doomed, slope=slope)
            store.delete(f"m@{doomed}")
            say("deleted", version=doomed)


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]))
