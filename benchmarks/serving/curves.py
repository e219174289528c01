"""Requests per second for models with curves, beside a plain model and beside MLServer with LightGBM."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import linserve
from benchmarks.harness.load import load
from benchmarks.harness.problems import PAIRS, Problem
from benchmarks.harness.processes import LINSERVE, tools
from benchmarks.harness.results import Result, rate, versus
from benchmarks.harness.run import OURS, Failed, Run, agree, interleave
from benchmarks.harness.servers import Server, configure_mlserver, free_ports, launched
from benchmarks.harness.traffic import WORDING, Request, Traffic, figures
from benchmarks.training.accuracy import boosted

PROBLEM = Problem(10, curved=True)
TRAINING_ROWS = 20_000
MODELS = {"plain": {}, "curves": {"curves": True, "pairs": 0}, "pairs": {"curves": True, "pairs": len(PAIRS)}}
MLSERVER, PEER, PLAIN = "MLServer", "MLServer with LightGBM", "a plain model"
# The two are different models of the same rows, so their answers agree only roughly.
SIMILAR = 0.5


def race(model: str, rows: int, targets: dict[str, float], run: Run) -> Iterator[Result]:
    ours, table = run.once(_ours), PROBLEM.table(rows, seed=2).drop("y")

    def request(server: str, name: str) -> Request:
        return WORDING[server](Traffic(name, rows, "arrays"), table)

    sides = {OURS: (ours, request(OURS, model))}
    if PLAIN in targets:
        sides[PLAIN] = ours, request(OURS, "plain")
    if PEER in targets:
        sides[PEER] = run.once(_mlserver), request(MLSERVER, "trees")
    answers = {name: figures(server.ask(asked)) for name, (server, asked) in sides.items()}
    if not agree(answers[OURS], linserve.Store(run.once(_store)).load(model).predict(table), 1e-9):
        raise Failed(f"{OURS} gives different answers over HTTP and in Python")
    if rows > 1 and not agree(answers[PEER], answers[OURS], SIMILAR):
        raise Failed(f"{PEER} and {OURS} give unrelated answers")
    measures = {name: partial(load, run, *side) for name, side in sides.items()}
    loads = interleave(measures, run.rounds, time=lambda taken: taken.seconds_each)
    work = f"{'One row' if rows == 1 else f'{rows:,} rows'}, {PROBLEM.inputs} curves"
    work += f" and {pairs} pairs" if (pairs := MODELS[model]["pairs"]) else ""
    for name, target in targets.items():
        yield versus(work, {side: loads[side].seconds_each for side in (OURS, name)}, rate, target)


def _table(run: Run) -> Path:
    folder = run.new_folder()
    PROBLEM.write_csv(folder / "train.csv", TRAINING_ROWS)
    PROBLEM.write_csv(folder / "test.csv", 1)
    return folder


def _store(run: Run) -> Path:
    folder = run.new_folder()
    for name, options in MODELS.items():
        model = linserve.train(run.once(_table) / "train.csv", target="y", name=name, store=folder, **options)
        counts = np.bincount([len(term.bases) for term in model.parameters.terms], minlength=3)[1:].tolist()
        if options and counts != [PROBLEM.inputs, options["pairs"]]:
            raise Failed(f"The model {name} has {counts[0]} curves and {counts[1]} pairs")
    return folder


def _ours(run: Run) -> Server:
    port, _ = free_ports()
    command = [LINSERVE, "serve", "--store", run.once(_store), "--port", port, "--workers", 1]
    return run.stack.enter_context(launched(OURS, command, run.new_folder(), port, Request("/models/plain")))


def _mlserver(run: Run) -> Server:
    folder, (port, spare) = run.once(_table), free_ports()
    boosted(run, folder, "trees")
    configure_mlserver(folder, port, spare)
    runtime = {"name": "trees", "implementation": "mlserver_lightgbm.LightGBMModel", "parameters": {"uri": "model.bst"}}
    (folder / "model-settings.json").write_text(json.dumps(runtime))
    command = [run.once(tools, "mlserver-lightgbm") / "mlserver", "start", "."]
    return run.stack.enter_context(launched(PEER, command, folder, port, Request("/v2/models/trees/ready")))


ROWS = {
    "serve-curves-one": partial(race, "curves", 1, {PLAIN: 0.85}),
    "serve-pairs-one": partial(race, "pairs", 1, {PLAIN: 0.75, PEER: 8}),
    "serve-pairs-batch": partial(race, "pairs", 1000, {PEER: 15}),
}
