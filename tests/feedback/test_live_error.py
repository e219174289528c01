"""Outcomes meet their records, count once, and give the metrics that evaluating the same rows gives."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import linserve
from linserve.cli import main
from linserve.errors import Invalid
from linserve.feedback.ids import id_text, sampled
from linserve.feedback.records import inputs_of
from linserve.feedback.suppression import suppressed
from linserve.model.metric_names import finite
from tests.feedback.support import sales, serve, stored_text, trained


def rows_by_version(report):
    return {version.version: version.rows for version in report.versions}


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("price", {}),
        ("log(price)", {}),
        ("price", {"algorithm": "quantile", "quantile": 0.9}),
        ("price", {"algorithm": "gamma"}),
        ("sold", {"threshold": 0.3}),
        ("sold", {"algorithm": "linear"}),
        ("band", {}),
        ("visits", {"algorithm": "poisson", "exposure": "area", "features": ["city"]}),
        ("due", {}),
    ],
)
def test_live_metrics_are_those_of_evaluating_the_same_rows(tmp_path, target, options):
    model, table = trained(tmp_path, target, **options), sales(300, seed=1)
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    for days_ago, start in enumerate(range(0, 300, 100)):
        serve(traffic, model, table[start : start + 100], range(start, start + 100), days_ago)
    traffic.feedback(table.select(model.card.target).with_row_index("id").sample(fraction=1, shuffle=True, seed=0))

    report = traffic.performance()
    for found, rows in [
        (report.versions[0], table),
        (report.periods[0], table[200:]),
        (report.periods[2], table[:100]),
    ]:
        expected = {name: value for name, value in linserve.evaluate(model, rows).items() if finite(value) is not None}
        assert found.rows == len(rows)
        assert {name: found.metrics[name] for name in expected} == pytest.approx(expected)
    assert report.versions[0].promised["cost"] == model.card.metrics.test["cost"]
    assert not report.versions[0].recent.clearly_worse


def test_bias_and_coverage_show_a_shift_in_the_outcome_alone(traffic, model):
    table = sales(400, seed=1, shift=15)
    serve(traffic, model, table, range(400))
    traffic.feedback(ids=range(400), actuals=table["price"])
    (version,), actual = traffic.performance().versions, table["price"].to_numpy()
    low, high = model.interval(table).T
    assert version.metrics["bias"] == pytest.approx(np.mean(model.predict(table) - actual))
    assert version.metrics["coverage"] == pytest.approx(np.mean((low <= actual) & (actual <= high)))
    assert version.metrics["coverage"] < 0.8 < version.promised["coverage"]
    assert version.recent.clearly_worse


def test_a_bad_week_is_not_hidden_by_the_good_ones_before_it(traffic, model):
    good, bad = sales(5000, seed=1), sales(150, seed=2, shift=20)
    serve(traffic, model, good, range(5000), days_ago=10)
    serve(traffic, model, bad, range(5000, 5150), days_ago=1)
    traffic.feedback(ids=range(5150), actuals=pl.concat([good, bad])["price"])
    (version,) = traffic.performance().versions
    assert version.metrics["rmse"] < 1.2 * version.promised["rmse"]
    assert (version.recent.rows, version.recent.clearly_worse) == (150, True)


def test_an_outcome_counts_once_however_it_comes(traffic, model):
    table = sales(3, seed=1)
    predicted = model.predict(table)
    traffic.feedback(ids=["a", 7, "never"], actuals=[0, predicted[1] + 3, 1])
    assert (traffic.performance().unmatched, traffic.performance().versions) == (3, [])
    for _ in range(2):
        serve(traffic, model, table, ["a", "7", "no outcome"])
        traffic.feedback(ids=["a", " a", 7.0], actuals=[5, predicted[0] + 3, predicted[1] + 3])
    report = traffic.performance()
    assert (report.outcomes, report.unmatched, rows_by_version(report)) == (3, 1, {1: 2})
    assert report.versions[0].metrics["bias"] == pytest.approx(-3)


def test_a_correction_wins_even_from_a_server_whose_clock_is_behind(traffic, model, monkeypatch):
    serve(traffic, model, sales(1), ["a"])
    traffic.feedback(ids=["a"], actuals=[2])
    earlier = linserve.feedback.archive.now() - 10**8
    monkeypatch.setattr("linserve.feedback.archive.now", lambda: earlier)
    traffic.feedback(ids=["a"], actuals=[1])
    assert traffic.labelled()["actual"].to_list() == [1]


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 2]), st.lists(st.integers(0, 5), min_size=1, max_size=4)), max_size=8))
def test_any_order_of_records_and_outcomes_joins_as_two_dictionaries_would(tmp_path_factory, events):
    folder = tmp_path_factory.mktemp("store")
    models, traffic = {1: trained(folder), 2: trained(folder, seed=1)}, linserve.Traffic("houses", folder)
    traffic.record()
    records, outcomes = {}, {}
    for step, (version, ids) in enumerate(events):
        if version:
            serve(traffic, models[version], pl.DataFrame({"area": [step] * len(ids), "city": "Nice"}), ids)
            records |= {(str(each), version): step for each in ids}
        else:
            actuals = [10 * step + row for row in range(len(ids))]
            traffic.feedback(ids=ids, actuals=actuals)
            outcomes |= dict(zip(map(str, ids), actuals, strict=True))
    found = [(r["id"], r["version"], r["input_area"], r["actual"]) for r in traffic.labelled(True).to_dicts()]
    assert sorted(found) == sorted(
        (*key, step, outcomes[key[0]]) for key, step in records.items() if key[0] in outcomes
    )
    assert traffic.measure().unmatched == len(outcomes.keys() - {key[0] for key in records})


def test_each_version_is_measured_on_its_own_rows_and_outlasts_its_deletion(tmp_path, traffic, model):
    second, table = trained(tmp_path, seed=1), sales(60, seed=2)
    serve(traffic, model, table[:40], range(40))
    serve(traffic, second, table[30:], range(30, 60))
    traffic.store.delete("houses@1")
    traffic.feedback(ids=range(60), actuals=table["price"])
    report = traffic.performance()
    assert rows_by_version(report) == {1: 40, 2: 30}
    assert report.versions[0].metrics["rmse"] == pytest.approx(linserve.evaluate(model, table[:40])["rmse"])
    assert traffic.labelled()["version"].value_counts().sort("version")["count"].to_list() == [30, 30]


def test_labelled_traffic_trains_as_the_table_itself_does(traffic, model):
    table = sales(80, seed=1)
    serve(traffic, model, table, range(80))
    traffic.feedback(ids=range(80), actuals=table["price"])
    labelled = traffic.labelled()
    again = linserve.train(inputs_of(labelled).with_columns(price=labelled["actual"]), target="price")
    direct = linserve.train(table, target="price", features=["area", "city"])
    assert again.predict(table) == pytest.approx(direct.predict(table))


def test_labelled_rows_need_no_recording_and_count_once_when_sent_twice(tmp_path, model):
    traffic, table = linserve.Traffic("houses", tmp_path), sales(50, seed=1)
    table = table.with_columns(day=pl.Series([date(2024, 3, 1) + timedelta(row % 2) for row in range(50)]))
    table[0, "city"] = "Brest"
    for _ in range(2):
        assert traffic.feedback(table, time_column="day").scored_by == 1
    report = traffic.performance()
    assert [(period.day, period.rows) for period in report.periods] == [("2024-03-01", 25), ("2024-03-02", 25)]
    assert report.versions[0].metrics["rmse"] == pytest.approx(linserve.evaluate(model, table)["rmse"])
    assert "Brest" in traffic.labelled()["input_city"]
    assert (traffic.recording.share, traffic.recording.keep_days) == (0, None)


def test_python_takes_frames_series_and_single_ids(traffic):
    table = sales(4, seed=1)
    traffic.feedback(ids=np.array(["ab", "a", "b", "7"]), instances=table["city", "area"], actuals=table["price"])
    assert traffic.records("ab")["input_area"].to_list() == [table["area"][0]]
    assert [traffic.erase(ids).records for ids in ("ab", 7, pl.Series(["a", "b"]))] == [1, 1, 2]


def test_a_labelled_row_without_its_date_is_refused_by_that_cause(traffic):
    with pytest.raises(Invalid, match="1: 'day' is missing, but time_column"):
        traffic.feedback(sales(2).with_columns(day=pl.Series(["2024-03-01", None])), time_column="day")


@pytest.mark.parametrize(("columns", "label"), [(["id"], "Total"), (["city", "area"], "Total"), (["area"], None)])
def test_a_row_of_totals_is_no_outcome(tmp_path, columns, label):
    trained(tmp_path, features=[name for name in columns if name != "id"] or ["area"])
    table = sales(20, seed=1).with_row_index("id").select(*columns, pl.col("price").round(2))
    sums = [f"{table[name].sum():.2f}" if name in ("area", "price") else label for name in table.columns]
    (tmp_path / "a.csv").write_text(table.write_csv() + ",".join(sums) + "\n")
    receipt = linserve.Traffic("houses", tmp_path).feedback(tmp_path / "a.csv")
    assert (receipt.accepted, "total_row_skipped" in [note.code for note in receipt.notes]) == (20, True)


def test_a_last_row_with_no_id_is_refused_as_one_that_may_hold_totals(tmp_path, traffic):
    (tmp_path / "a.csv").write_text("id,price\na,1\nb,2\n,3\n")
    with pytest.raises(Invalid, match=r"line 4: 'id' is missing.*totals"):
        traffic.feedback(tmp_path / "a.csv")


def test_a_labelled_row_gives_way_to_the_served_record_of_its_id(tmp_path, traffic, model):
    table = sales(10, seed=1).with_row_index("id")
    serve(traffic, model, table[:6], range(6))
    trained(tmp_path, seed=1)
    traffic.feedback(table)
    assert rows_by_version(traffic.performance()) == {1: 6, 2: 4}


def test_a_file_is_read_as_people_save_it_and_its_ids_stay_as_written(tmp_path, traffic, model):
    ids = ["007", "7", str(2**63 + 1), "8"]
    serve(traffic, model, sales(4), ids)
    path = tmp_path / "outcomes.csv"
    path.write_bytes(f"Réf;PRICE\n007;1.234,5\n7.0;2,5\n{ids[2]};3\n8;\n".encode("cp1252"))
    receipt = traffic.feedback(path, id_column="réf")
    assert (receipt.accepted, receipt.notes[-1].code) == (3, "rows_without_outcome")
    assert dict(traffic.labelled().select("id", "actual").rows()) == {"007": 1234.5, "7": 2.5, ids[2]: 3}


@pytest.mark.parametrize(
    ("target", "arguments", "code"),
    [
        ("price", {"ids": [1, 2], "actuals": [1, "about 90"]}, "not_a_number"),
        ("price", {"ids": [1, 2], "actuals": [1]}, "wrong_length"),
        ("price", {"ids": [1, True], "actuals": [1, 2]}, "invalid_ids"),
        ("price", {"ids": [1], "actuals": [None]}, "no_rows"),
        ("price", {"ids": [], "actuals": []}, "no_rows"),
        ("price", {"actuals": [1]}, "missing_data"),
        ("price", {"data": {"id": ["a", None], "price": [1, 2]}}, "invalid_ids"),
        ("price", {"data": {"key": ["a"], "price": [1]}}, "missing_column"),
        ("price", {"data": {"id": ["a"], "cost": [1]}}, "missing_column"),
        ("price", {"data": {"area": [1, None], "city": ["Nice", "Nice"], "price": [1, 2]}}, "missing_value"),
        ("band", {"ids": [1, 2], "actuals": ["low", "lwo"]}, "unknown_class"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_is_stored(tmp_path, target, arguments, code):
    trained(tmp_path, target)
    before = stored_text(tmp_path)
    with pytest.raises(Invalid) as caught:
        linserve.Traffic("houses", tmp_path).feedback(**arguments)
    assert (caught.value.code, stored_text(tmp_path)) == (code, before)


def test_outcomes_that_an_earlier_version_cannot_predict_are_counted_apart(tmp_path, traffic, model):
    serve(traffic, model, sales(2), ["a", "b"])
    traffic.feedback(ids=["a"], actuals=[1])
    trained(tmp_path, "band")
    traffic.feedback(ids=["b"], actuals=["low"])
    report = traffic.performance()
    assert (rows_by_version(report), report.skipped) == ({1: 1}, 1)


@given(st.one_of(st.text(), st.integers(), st.floats()))
def test_an_id_means_itself_once_it_is_text(value):
    text = id_text(value)
    assert text is None or id_text(text) == text


def test_a_smaller_share_keeps_some_of_the_ids_of_a_larger_one():
    ids = [str(number) for number in range(10_000)]
    tenth, half = sampled(ids, 0.1), sampled(ids, 0.5)
    assert set(tenth) < set(half)
    assert (len(tenth), len(half)) == pytest.approx((1000, 5000), rel=0.1)


def test_the_commands(tmp_path, model):
    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--store", str(tmp_path)])
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "no labelled traffic" in run("performance", "houses")
    assert json.loads(run("record", "houses", "--share", 0.5, "--json")) == {
        "model": "houses",
        "share": 0.5,
        "keep_days": 30,
    }
    sales(200, seed=1, shift=30).with_row_index("id").write_parquet(tmp_path / "sold.parquet")
    assert "200 outcomes" in run("feedback", "houses", tmp_path / "sold.parquet")
    assert "That is clearly worse" in run("performance", "houses")
    assert json.loads(run("records", "houses", "--id", 5))["input_area"] == sales(200, seed=1)["area"][5]
    erased = json.loads(run("erase", "houses", 5, 6, "--json"))
    assert erased == {"model": "houses", "records": 2, "outcomes": 2, "learned_by": [], "held_by": []}
    assert json.loads(run("performance", "houses", "--json"))["versions"][0]["rows"] == 198
    assert "not being recorded" in run("record", "houses", "--stop")


@pytest.mark.parametrize("test_size", [0.2, 0])
def test_a_weighted_model_is_held_to_an_unweighted_promise(tmp_path, test_size):
    def table(rows, seed, shift=0):
        random, found = np.random.default_rng(seed), sales(rows, seed, shift)
        weights = random.choice([1.0, 100.0], rows)
        return found.with_columns(price=found["price"] + random.normal(0, 100, rows) / weights**0.5, weight=weights)

    options = {"target": "price", "features": ["area", "city"], "weights": "weight", "test_size": test_size}
    for name, shift in (("steady", 0), ("shifted", 150)):
        linserve.train(table(1500, 0), name=name, store=tmp_path, **options)
        traffic = linserve.Traffic(name, tmp_path)
        traffic.feedback(table(1500, 1, shift))
        (version,) = traffic.measure().versions
        assert version.promised["rmse"] == pytest.approx(72, rel=0.2)
        assert version.recent.clearly_worse is bool(shift)


def test_a_table_that_comes_again_after_a_retrain_counts_once_and_does_not_flatter_it(traffic):
    table = pl.concat([sales(400, 1), sales(100, 2).with_columns(city=pl.lit("Albi"))])
    traffic.feedback(table)
    retrained = linserve.train(None, like="houses", from_feedback=True, promote="always", store=traffic.store)
    assert retrained.card.inputs[1].levels[0] == "Albi"
    traffic.feedback(table)
    traffic.feedback(sales(50, 3))
    report = traffic.measure()
    assert (report.outcomes, report.trained_on, rows_by_version(report)) == (550, 500, {1: 500, 2: 50})


def test_tables_that_differ_only_in_an_unseen_level_both_count(traffic):
    for city in ("Albi", "Agen"):
        traffic.feedback([{"area": 80, "city": city, "price": 300}])
    assert traffic.measure().outcomes == 2


@pytest.mark.parametrize("target", ["price", "log(price)", "band"])
def test_rows_of_the_training_table_do_not_flatter_the_live_error(tmp_path, target):
    model, traffic, fresh = trained(tmp_path, target), linserve.Traffic("houses", tmp_path), sales(100, seed=3)
    receipt = traffic.feedback(pl.concat([sales(600)[200:], fresh]).sample(fraction=1, shuffle=True, seed=0))
    assert receipt.notes[-1].message.startswith("400 of 500 rows")
    report = traffic.measure()
    assert (report.trained_on, rows_by_version(report), traffic.labelled().height) == (400, {1: 100}, 500)
    assert report.versions[0].metrics["cost"] == pytest.approx(linserve.evaluate(model, fresh)["cost"])


def test_fresh_rows_that_equal_training_rows_by_chance_are_measured(tmp_path):
    trained(tmp_path, "sold", features=["city"])
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.feedback(sales(300, seed=1))
    assert rows_by_version(traffic.measure()) == {1: 300}


@pytest.mark.parametrize(
    ("rows_by_day", "withheld"),
    [([1], [0]), ([4, 9, 6], [0, 2]), ([3, 2, 9], [0, 1]), ([5, 9], []), ([1, *[0] * 9, 60, 70], [0, 1])],
)
def test_a_reader_cannot_work_out_the_error_of_a_few_rows(traffic, model, rows_by_day, withheld):
    for day, rows in enumerate(rows_by_day):
        if rows:
            ids, table = [f"{day}-{row}" for row in range(rows)], sales(rows, day + 1)
            serve(traffic, model, table, ids, days_ago=len(rows_by_day) - day)
            traffic.feedback(ids=ids, actuals=table["price"])
    report = suppressed(traffic.measure())
    (version,) = report.versions
    assert [at for at, period in enumerate(report.periods) if not period.metrics] == withheld
    assert bool(version.metrics) is (sum(rows_by_day) >= 5)
    assert version.recent is None or version.recent.rows == version.rows


def test_outcomes_outlast_damage_to_the_log_entry_that_began_their_recording(tmp_path, model):
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.feedback(sales(40, 1))
    max((tmp_path / "models/houses/log").iterdir()).write_bytes(b"torn")
    trained(tmp_path, seed=1)
    traffic.store.remove_deleted_traffic()
    assert traffic.labelled().height == 40
