"""Training on a real scheduler with two workers gives the local model."""

import json
import sys
import threading

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import linserve
from linserve.cli import main
from linserve.cluster import connection
from linserve.cluster.mapping import ClusterMapper
from linserve.errors import Conflict, Invalid, LinserveError, Unavailable
from linserve.solvers.design import Batch
from linserve.training.design.rows import Rows
from linserve.training.methods.additive import sampling
from tests.cluster.dask_cluster import Cluster
from tests.cluster.parts import assert_same, part, write_parts
from tests.support.minio import free_port

pytestmark = pytest.mark.slow

LINEAR = {"target": "y", "exclude": "sold"}
LOGISTIC = {"target": "sold", "exclude": "y"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    running.fill()
    return running


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_parts(tmp_path / "parts")
    return tmp_path / "parts"


def at(stage, action):
    """A progress callback that acts once, and the list that shows it did."""
    done = []

    def progress(report):
        if report.stage == stage and not done:
            done.append(action())

    return progress, done


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("parquet", LINEAR),
        ("csv", LINEAR | {"missing": "impute", "categorical": "grade"}),
        ("parquet", LINEAR | {"algorithm": "lasso"}),
        ("csv", LINEAR | {"algorithm": "ridge", "test_data": "parts/[02].parquet"}),
        ("parquet", LINEAR | {"algorithm": "quantile", "quantile": 0.8}),
        ("parquet", LINEAR | {"algorithm": "huber"}),
        ("parquet", {"target": "log(cost)", "exclude": "sold", "algorithm": "ridge"}),
        ("parquet", LOGISTIC),
        ("csv", LOGISTIC | {"algorithm": "logistic", "alpha": 0.01}),
        ("parquet", LOGISTIC | {"algorithm": "logistic", "alpha": "auto"}),
        ("csv", LINEAR | {"algorithm": "lasso", "group_by": "grade", "order_by": "a"}),
        ("csv", LINEAR | {"group_by": "grade"}),
        ("parquet", LOGISTIC | {"std_errors": "hc3", "order_by": "id"}),
        ("parquet", LINEAR | {"solver": "gradient", "epochs": 5}),
    ],
    ids=str,
)
def test_the_model_equals_the_local_one(cluster, kind, options, folder):
    if options["target"] == "log(cost)":
        for path in folder.glob("*.parquet"):
            pl.read_parquet(path).with_columns(cost=(pl.col("y") / 9).exp()).drop("y").write_parquet(path)
    model = linserve.train(f"parts/*.{kind}", cluster=cluster.address, **options)
    assert_same(model, linserve.train(f"parts/*.{kind}", **options))
    assert model.card.rows.read == 6000
    assert {"levels_merged", "column_left_out"} <= {note.code for note in model.card.notes}


@pytest.mark.parametrize("algorithm", ["negative_binomial", "gamma", "tweedie"])
def test_a_log_link_fit_with_exposure_equals_the_local_one(cluster, folder, algorithm):
    for index in range(2):
        frame, rng = part(index), np.random.default_rng(index)
        years = rng.uniform(1, 3, len(frame))
        counts = rng.poisson(rng.gamma(2, years)) * (frame["city"] != "Lima").to_numpy() + (algorithm == "gamma")
        frame.with_columns(years=years, n=counts).write_csv(folder / f"claims{index}.csv")
    options = {"target": "n", "features": "a,city", "exposure": "years", "algorithm": algorithm}
    model = linserve.train("parts/claims*.csv", cluster=cluster.address, **options)
    assert_same(model, linserve.train("parts/claims*.csv", **options))
    assert ("separation" in {note.code for note in model.card.notes}) == (algorithm != "gamma")


def test_a_deming_fit_equals_the_local_one(cluster):
    options = {"target": "y", "features": "b", "algorithm": "deming", "variance_ratio": 2}
    model = linserve.train("parts/*.csv", cluster=cluster.address, **options)
    assert_same(model, linserve.train("parts/*.csv", **options))
    assert all(coefficient.std_error for coefficient in model.card.coefficients)


def test_only_samples_and_probes_reach_the_driver(cluster, folder, monkeypatch):
    write_parts(folder, count=10, rows=10_000)
    results, received = ClusterMapper._results, []

    def counted(self, function, items):
        for result in results(self, function, items):
            values = result if isinstance(result, tuple) else [result]
            received.extend(len(value.row) for value in values if isinstance(value, Rows | Batch))
            yield result

    monkeypatch.setattr(ClusterMapper, "_results", counted)
    linserve.train("parts/*.parquet", cluster=cluster.address, **LOGISTIC)
    assert 10_000 < sum(received) < 60_000


def test_the_command_appends_and_knows_rows_that_were_learned_locally(cluster):
    linserve.train("parts/[012].csv", store="store", name="m", promote="always", **LINEAR)
    command = ["train", "--name", "m", "--append", "--store", "store", "--cluster", cluster.address, "--json"]
    again = CliRunner().invoke(main, [*command, "parts/[012].parquet"])
    assert (again.exit_code, "already" in again.stderr) == (2, True)
    added = CliRunner().invoke(main, [*command, "--promote", "always", "parts/3.csv"])
    assert json.loads(added.stdout)["rows"]["read"] == 6000


def spoiled(column, value):
    frame = part(2).cast({column: pl.String})
    frame[700, column] = value
    return frame.write_csv()


@pytest.mark.parametrize(
    ("text", "options", "place"),
    [
        (spoiled("a", "about 9"), {}, "parts/2.csv line 702"),
        (spoiled("grade", "-1"), {"weights": "grade"}, "parts/2.csv line 702"),
        (part(2).write_csv() + "1,2\n", {}, "parts/2.csv line 1502"),
        (part(2).drop("b").write_csv(), {}, "parts/2.csv has no column"),
        ("%PDF-1.4", {}, "parts/2.csv is a PDF"),
    ],
    ids=["cell", "weight", "length", "column", "format"],
)
def test_a_fault_is_named_as_it_is_locally(cluster, folder, text, options, place):
    (folder / "2.csv").write_text(text)
    faults = []
    for address in (cluster.address, None):
        with pytest.raises(LinserveError, match=place) as caught:
            linserve.train("parts/*.csv", cluster=address, **LINEAR, **options)
        faults.append(caught.value.to_dict())
    assert faults[0] == faults[1]


def test_a_row_of_totals_over_all_parts_is_refused(cluster, folder):
    (folder / "a.txt").write_text("x,y\n1,2\n2,5\n3,5\n")
    (folder / "b.txt").write_text("x,y\n4,9\n5,9\n6,14\n21,44\n")
    with pytest.raises(Invalid, match=r"b\.txt line 5: this last row holds the totals"):
        linserve.train("parts/*.txt", cluster=cluster.address, target="y")


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (part(0), {}, "shared folder"),
        ("-", {}, "shared folder"),
        ("parts/*.csv", {"solver": "gradient", "batch_size": 32}, "Remove batch_size"),
    ],
    ids=["frame", "stdin", "batch_size"],
)
def test_what_would_pass_every_row_through_the_driver_is_refused(cluster, data, options, words):
    with pytest.raises(Invalid, match=words):
        linserve.train(data, cluster=cluster.address, **LINEAR, **options)


def test_a_worker_killed_midway_changes_nothing(cluster):
    progress, done = at("summarising", cluster.kill_a_holder)
    model = linserve.train("parts/*.csv", cluster=cluster.address, progress=progress, **LOGISTIC)
    assert done
    assert_same(model, linserve.train("parts/*.csv", **LOGISTIC))


def test_a_file_that_changed_before_it_was_read_again_is_refused(cluster, folder):
    def change_and_kill():
        for index in range(4):
            part(index).with_columns(a=np.arange(1500.0)).write_parquet(folder / f"{index}.parquet")
        for worker in cluster.workers:
            cluster.kill(worker)
        cluster.fill()

    with pytest.raises(Conflict, match="parquet changed during training"):
        linserve.train(
            "parts/*.parquet", cluster=cluster.address, progress=at("summarising", change_and_kill)[0], **LINEAR
        )


def test_workers_with_another_version_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(connection, "__version__", "99")
    with pytest.raises(Unavailable, match="do not run linserve 99"):
        linserve.train("parts/*.csv", cluster=cluster.address, **LINEAR)


def test_a_cluster_that_cannot_work_is_explained(tmp_path, monkeypatch):
    def train(address):
        linserve.train("parts/*.csv", cluster=address, **LINEAR)

    def impatient_once_connected(address):
        client = connect(address)
        monkeypatch.setattr(connection, "WAIT_SECONDS", 1)
        return client

    before, connect = set(threading.enumerate()), connection._client
    with monkeypatch.context() as patch:
        patch.setattr(connection, "WAIT_SECONDS", 1)
        with pytest.raises(Unavailable, match="No Dask scheduler answered"):
            train(f"tcp://127.0.0.1:{free_port()}")
    for address in ("", "127.0.0.1:port", "nonsense://127.0.0.1:1"):
        with pytest.raises(Invalid, match="must be like"):
            train(address)
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name == "IO loop"]
    monkeypatch.setattr(connection, "_client", impatient_once_connected)
    with Cluster(tmp_path, workers=0) as empty:
        with pytest.raises(Unavailable, match="has no workers"):
            train(empty.address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(Invalid, match="cluster extra"):
            train(empty.address)


def test_a_lost_scheduler_is_explained(tmp_path):
    with Cluster(tmp_path, workers=1) as cluster:
        progress, _ = at("summarising", lambda: cluster.kill(cluster.scheduler))
        with pytest.raises(Unavailable, match="Lost the cluster"):
            linserve.train("parts/*.csv", cluster=cluster.address, progress=progress, **LINEAR)


@pytest.mark.parametrize("options", [LINEAR, LOGISTIC], ids=str)
def test_curves_that_pass_over_every_row_equal_the_local_ones(cluster, options, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 900)
    monkeypatch.setattr(sampling, "FEWEST_ROWS", 900)
    stages = set()
    model = linserve.train(
        "parts/*.csv", cluster=cluster.address, curves=True, progress=lambda p: stages.add(p.stage), **options
    )
    assert_same(model, linserve.train("parts/*.csv", curves=True, **options))
    assert "fitting" in stages
