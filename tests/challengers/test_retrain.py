"""Training on labelled traffic, and the retention of versions."""

import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import linserve
from linserve.cli import main
from linserve.errors import Invalid
from tests.feedback.support import sales, serve, trained


def labelled(store, model, table, start=0, days_ago=0):
    traffic, ids = linserve.Traffic("houses", store), range(start, start + len(table))
    traffic.record()
    serve(traffic, model, table, ids, days_ago)
    traffic.feedback(ids=ids, actuals=table[model.card.target])


def retrained(store, **options):
    return linserve.train(like="houses", from_feedback=True, store=store, **options)


def estimates(model):
    return {(each.term, each.label): each.estimate for each in model.card.coefficients}


@pytest.mark.parametrize("options", [{}, {"target": "log(price)"}, {"target": "sold"}, {"target": "band"}])
def test_it_gives_the_model_that_the_same_rows_give_as_a_table(tmp_path, options):
    table = sales(700, seed=1)
    labelled(tmp_path, trained(tmp_path, **options), table)
    model = retrained(tmp_path)
    assert (model.card.version, model.card.live) == (2, True)
    assert estimates(model) == approx(estimates(linserve.train(table, like="houses@1", store=tmp_path)), rel=1e-6)
    assert "from_feedback" not in model.card.given_options


def test_the_reading_options_of_a_file_do_not_spoil_traffic(tmp_path):
    table = sales(300).select("area", "city", "price")
    table.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True, include_header=False)
    reading = {"separator": ";", "decimal": ",", "header": "none", "encoding": "cp1252"}
    first = linserve.train(tmp_path / "a.csv", name="houses", target="column_3", store=tmp_path, **reading)
    table.columns = ["column_1", "column_2", "column_3"]
    labelled(tmp_path, first, table)
    assert estimates(retrained(tmp_path)) == approx(estimates(first))


def test_it_passes_the_gate_and_can_take_recent_days_only(tmp_path):
    first = trained(tmp_path)
    labelled(tmp_path, first, sales(500, seed=1), days_ago=10)
    labelled(tmp_path, first, sales(100, seed=2), start=500)
    card = retrained(tmp_path, feedback_days=3).card
    assert (card.rows.used, card.live) == (100, False)
    assert retrained(tmp_path).card.rows.used == 600


def test_what_traffic_cannot_give_is_refused_by_name(tmp_path):
    table = sales(300).with_columns(w=pl.lit(2), day=pl.int_range(300))
    options = {"target": "price", "features": ["area"], "weights": "w", "order_by": "day"}
    labelled(tmp_path, linserve.train(table, name="houses", store=tmp_path, **options), table)
    refusals = [({}, "Set reset to weights"), ({"append": True}, "repeat rows"), ({"data": table}, "traffic alone")]
    for given, message in refusals:
        with pytest.raises(Invalid, match=message):
            retrained(tmp_path, **given)
    with pytest.raises(Invalid, match="needs like"):
        linserve.train(from_feedback=True, store=tmp_path)
    assert retrained(tmp_path, reset="weights").card.rows.used == 300


def test_nightly_runs_keep_a_few_versions_and_all_that_are_in_use(tmp_path):
    store, recipe = linserve.Store(tmp_path), tmp_path / "nightly.toml"
    for _ in range(6):
        model = trained(store)
    store.promote("houses", 2)
    store.promote("houses", 3)
    store.promote("houses", 1, "staging")
    store.start_canary("houses", 4, 0.1)
    labelled(store, model, sales(400, seed=1))
    recipe.write_text('like = "houses"\nfrom_feedback = true\npromote = "never"\n')
    for _ in range(3):
        done = CliRunner().invoke(main, ["train", str(recipe), "--keep-versions", "2", "--store", str(tmp_path)])
        assert done.exit_code == 0, done.output
    assert store.state("houses").versions == (1, 2, 3, 4, 8, 9)
    assert len(list((tmp_path / "models/houses/versions").iterdir())) == 6
    linserve.train(sales(50, seed=5), name="houses", append=True, keep_versions=1, promote="always", store=store)
    assert store.state("houses").versions == (1, 3, 10)
