"""What recording costs a one-row request, and joining a million outcomes to ten million records."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import orjson
import polars as pl
from prometheus_client.parser import text_string_to_metric_families

import linserve
from benchmarks.harness import traffic
from benchmarks.harness.load import load
from benchmarks.harness.processes import LINSERVE, complete, family
from benchmarks.harness.results import Result, duration, megabytes, rate
from benchmarks.harness.run import OURS, Failed, Run, agree
from benchmarks.harness.servers import Server, serving
from benchmarks.harness.traffic import MODELS, Request, Traffic
from linserve.feedback.archive import Archive
from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.feedback.records import write_batch
from linserve.model.prediction import predict
from linserve.store.traffic import DAY, new_token, now

MOST_COST, ROUNDS_EACH = 0.2, 2
RECORDS, ONE_IN, DAYS, SCRAPES = 10_000_000, 10, 25, 20
MOST_SECONDS, MOST_BYTES = 30, 1e9


def recording(run: Run) -> Iterator[Result]:
    """Rates are per second of CPU time. All that the side processes use is charged to the recorded requests."""
    plain = Traffic("linear", 1, "arrays").request(OURS)
    named = plain._replace(body=orjson.dumps(orjson.loads(plain.body) | {"ids": ["order-2027-0000001"]}))
    with serving(run, OURS) as server:
        # The side processes start here, as they would once in a server's life.
        _round(run, server, plain, "PUT")
        server.ask(Request("/models/linear/records?limit=1"))
        for request, work in ((named, "with its id"), (plain, "given an id by the server")):
            side = -_cpu_seconds(server)[1]
            pairs = [[_round(run, server, request, how) for how in ("PUT", "DELETE")] for _ in range(run.rounds * 3)]
            side += _cpu_seconds(server)[1]
            writing = side / sum(requests for (_, requests), _ in pairs)
            each = [[seconds / requests for seconds, requests in pair] for pair in pairs]
            # Neighbouring rounds share the machine's speed, so their ratio varies less than either does.
            off = median(without for _, without in each)
            on = off * median(recorded / without for recorded, without in each)
            cost = 1 - off / (on + writing)
            notes = [f"a row takes {1e6 * (on - off):.1f} µs more in the worker, and {1e6 * writing:.1f} µs to write"]
            beside, target = f"{rate(off)} unrecorded", f"at most {MOST_COST:.0%}"
            yield Result(
                f"Recording one row, {work}",
                rate(on + writing),
                beside,
                f"{cost:.0%}",
                target,
                cost <= MOST_COST,
                notes,
            )


def _round(run: Run, server: Server, request: Request, method: str) -> tuple[float, float]:
    """The worker's CPU seconds and the requests, with recording started by PUT or stopped by DELETE."""
    with closing(server.connect()) as connection:
        connection.request(method, "/models/linear/recording")
        connection.getresponse().read()
    before, started = _counts(server), _cpu_seconds(server)[0]
    for _ in range(ROUNDS_EACH):
        load(run, server, request)
    # This waits until the rows are written.
    server.ask(Request("/models/linear/performance"))
    seconds, (predicted, written) = _cpu_seconds(server)[0] - started, _counts(server) - before
    if written != predicted * (method == "PUT"):
        raise Failed(f"{written:,.0f} of {predicted:,.0f} rows were recorded after {method}")
    return seconds, predicted


def _cpu_seconds(server: Server) -> tuple[float, float]:
    """Those of the worker, and those of all other processes."""
    master, *others = family(server.process)
    worker = sum(sum(each.cpu_times()[:2]) for each in others if each.cmdline() == master.cmdline())
    return worker, sum(sum(each.cpu_times()[:4]) for each in (master, *others)) - worker


def _counts(server: Server) -> np.ndarray:
    return np.array([_metric(server, "predictions_total"), _metric(server, "recorded_rows_total", status="written")])


def _metric(server: Server, name: str, **labels: str) -> float:
    families = text_string_to_metric_families(server.ask(Request("/metrics")).decode())
    samples = (sample for each in families for sample in each.samples if sample.name == f"linserve_{name}")
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def joining(run: Run) -> Iterator[Result]:
    store, folder, rows = run.once(traffic.store, "intervals"), run.new_folder(), run.rows(RECORDS)
    outcomes = _record(store, rows)
    outcomes.select("id", "y").sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "outcomes.csv")
    sending = complete([LINSERVE, "feedback", "intervals", "outcomes.csv", "--store", store], folder)
    usage = complete([LINSERVE, "performance", "intervals", "--store", store, "--json"], folder)
    (version,) = json.loads((folder / "output").read_text())["versions"]
    rmse = float(np.sqrt(np.square(outcomes["y"] - outcomes["prediction"]).mean()))
    if version["rows"] != outcomes.height or not agree(version["metrics"]["rmse"], rmse, 1e-9):
        raise Failed("the join did not give every outcome its record")
    work = f"Joining {outcomes.height:,} outcomes to {rows:,} records of 10 inputs"
    notes = [f"storing the outcomes from CSV took {duration(sending.seconds)} and {megabytes(sending.peak_bytes)}"]
    yield Result(work, duration(usage.seconds), "", "", f"under {MOST_SECONDS} s", usage.seconds < MOST_SECONDS, notes)
    limit = f"under {megabytes(MOST_BYTES)}"
    yield Result(f"{work}: peak memory", megabytes(usage.peak_bytes), "", "", limit, usage.peak_bytes < MOST_BYTES)
    with serving(run, OURS, ("intervals",)) as server:
        server.ask(Request("/models/intervals/performance"))
        yield _scraping(server, outcomes.height, median(path.stat().st_size for path in store.rglob("records/*")))


def _record(store: Path, rows: int) -> pl.DataFrame:
    """Write the records as a server's merged files would be, and return those that are to have an outcome."""
    recorded, random = linserve.Traffic("intervals", store), np.random.default_rng(0)
    recorded.record()
    model, archive = (
        recorded.store.load("intervals"),
        Archive(recorded.store, recorded.store.traffic_files("intervals")),
    )
    chosen, step = [], rows // (2 * DAYS)
    for part in range(2 * DAYS):
        table = MODELS["intervals"].table(step, seed=part)
        cells, digits = table.drop("y").to_numpy(), random.bytes(16 * step).hex()
        ids = [digits[start : start + 32] for start in range(0, len(digits), 32)]
        answer, times = predict(model, cells), now() - part // 2 * DAY - np.arange(step)
        summary, predictions = VersionSummary.of(model), answer.predictions.tolist()
        batch = AnsweredRows(summary, model.card.inputs, ids, times, cells, predictions, answer.scores, {})
        write_batch(archive, batch, new_token())
        columns = {
            "id": ids[::ONE_IN],
            "y": table["y"].to_numpy()[::ONE_IN].copy(),
            "prediction": predictions[::ONE_IN],
        }
        chosen.append(pl.DataFrame(columns))
    return pl.concat(chosen)


def _scraping(server: Server, labelled: int, file_bytes: float) -> Result:
    def bytes_read() -> int:
        return sum(process.io_counters().read_chars for process in family(server.process))

    if _metric(server, "labelled_rows") != labelled:
        raise Failed("the scrape lacks the live error")
    before, started = bytes_read(), time.perf_counter()
    for _ in range(SCRAPES):
        server.ask(Request("/metrics"))
    seconds, read = (time.perf_counter() - started) / SCRAPES, (bytes_read() - before) / SCRAPES
    notes = [
        f"the server reads {read / 1000:,.0f} kB for it; a typical file of records has {file_bytes / 1000:,.0f} kB"
    ]
    return Result("A scrape with those records", duration(seconds), "", "", "reads no record", read < file_bytes, notes)


ROWS = {"feedback-recording": recording, "feedback-join": joining}
