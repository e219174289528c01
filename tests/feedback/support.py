"""Small trained models, and records written as a server would write them."""

import io
from pathlib import Path

import numpy as np
import polars as pl

import linserve
from linserve.feedback.archive import Archive
from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.feedback.records import write_batch
from linserve.model.prediction import predict
from linserve.store.traffic import DAY, new_token, now

CITIES = ["Lyon", "Nice", "Paris"]


def sales(rows, seed=0, shift=0.0):
    """Each kind of target follows from the area and the city. `shift` moves the price, and not its inputs."""
    random = np.random.default_rng(seed)
    area, city = random.uniform(30, 150, rows).round(2), random.integers(3, size=rows)
    signal = (area - 90) / 30 + city - 1
    return pl.DataFrame(
        {
            "area": area,
            "city": np.take(CITIES, city),
            "price": 300 + 50 * signal + shift + random.normal(0, 10, rows),
            "sold": signal + random.logistic(size=rows) > 0,
            "band": np.take(["low", "mid", "high"], np.digitize(signal + random.logistic(size=rows), [-1, 1])),
            "visits": random.poisson(np.exp(1 + signal / 3)),
            "due": np.datetime64("2024-06-01") + (10 * signal + random.normal(0, 3, rows)).astype(int),
        }
    )


def trained(store, target="price", name="houses", seed=0, **options):
    options = {"features": ["area", "city"], "promote": "always"} | options
    return linserve.train(sales(600, seed), target=target, name=name, store=store, **options)


def archive_of(traffic):
    return Archive(traffic.store, traffic.store.traffic_files(traffic.name))


def batch_of(model, table, ids, days_ago=0):
    cells, _ = model.reader.columns({name: table[name].to_list() for name in model.reader.names})
    answer, times = predict(model, cells), np.full(len(cells), now() - int(days_ago * DAY))
    ids, summary = [str(each) for each in ids], VersionSummary.of(model)
    return AnsweredRows(summary, model.card.inputs, ids, times, cells, answer.predictions.tolist(), answer.scores, {})


def serve(traffic, model, table, ids, days_ago=0):
    write_batch(archive_of(traffic), batch_of(model, table, ids, days_ago), new_token())


def stored_text(folder):
    """Everything under the folder, with Parquet files decompressed."""
    contents = [(path, path.read_bytes()) for path in Path(folder).rglob("*") if path.is_file()]
    return "".join(
        pl.read_parquet(io.BytesIO(data)).write_csv() if path.suffix == ".parquet" else data.decode("latin-1")
        for path, data in contents
    )
