"""The laws of every split, and training with `group_by` and `order_by`."""

import html
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linserve
from linserve.cli import main
from linserve.errors import Invalid
from linserve.model.methods_used import Holdout
from linserve.report.page import make_report
from linserve.training.append.groups import ContinuedSplit, GroupCuts
from linserve.training.validation.grouped import GroupedSplit
from linserve.training.validation.grouped_time_ordered import GroupedTimeOrderedSplit
from linserve.training.validation.random_folds import RandomSplit
from linserve.training.validation.split import Split
from linserve.training.validation.time_ordered import TimeOrderedSplit
from tests.support.problems import figures, held_out_rows, mixed_table, note_codes
from tests.support.tables import limited


def both(base, rows):
    last = pd.Series(rows.order).groupby(rows.group).max()
    return GroupedTimeOrderedSplit.within(
        TimeOrderedSplit.of(base, rows.order), rows.group, last.index.to_numpy(), last.to_numpy()
    )


SPLITS = {
    RandomSplit: lambda base, rows: base,
    GroupedSplit: lambda base, rows: GroupedSplit.of(base, rows.group),
    ContinuedSplit: lambda base, rows: GroupCuts.made_by(GroupedSplit.of(base, rows.group)).split(base.seed),
    TimeOrderedSplit: lambda base, rows: TimeOrderedSplit.of(base, rows.order),
    GroupedTimeOrderedSplit: both,
}


def subclasses(kind):
    return {each for child in kind.__subclasses__() for each in (child, *subclasses(child))}


def test_the_laws_cover_every_split():
    assert set(SPLITS) == subclasses(Split)


@pytest.mark.parametrize("kind", SPLITS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32 - 1),
    sizes=st.tuples(st.integers(1, 300), st.integers(1, 60), st.integers(1, 60)),
    share=st.sampled_from([0, 0.05, 0.2, 0.9]),
    folds=st.integers(1, 7),
)
def test_no_split_leaks(kind, seed, sizes, share, folds):
    rng, (count, groups, times) = np.random.default_rng(seed), sizes
    rows = SimpleNamespace(
        row=np.arange(count), group=rng.integers(groups, size=count) * 1.0, order=rng.integers(times, size=count) * 1.0
    )
    split = SPLITS[kind](RandomSplit(seed, share, folds), rows)
    segment, held_out = split.segment(rows), split.held_out(rows)
    sides = [(~held_out, split.tested(rows)), *((f.training[segment], f.validation[segment]) for f in split.schedule())]
    for fitted, scored in sides:
        assert not (fitted & scored).any()
        if "grouped" in kind.scheme:
            assert not set(rows.group[fitted]) & set(rows.group[scored])
        if "time" in kind.scheme:
            assert rows.order[fitted].max(initial=-1) < rows.order[scored].min(initial=99)
    assert np.max(sum(scored for _, scored in sides[1:])) <= 1
    assert share or not held_out.any()
    assert set(split.bucket(rows)) <= set(split.buckets())
    assert {split.stored_as(each) for each in range(split.segments)} == set(range(folds))
    # A row's bucket does not depend on the other rows of its block.
    half = SimpleNamespace(**{name: values[count // 2 :] for name, values in vars(rows).items()})
    assert np.array_equal(split.bucket(half), split.bucket(rows)[count // 2 :])


@pytest.mark.parametrize("kind", SPLITS)
def test_shares_come_out_as_asked(kind):
    row = np.arange(30_000)
    rows = SimpleNamespace(row=row, group=row // 3 * 1.0, order=row * 0.5)
    split = SPLITS[kind](RandomSplit(0, 0.3, 4), rows)
    assert split.tested(rows).mean() == approx(0.3, abs=0.002)
    shares = [fold.validation[split.segment(rows)].mean() for fold in split.schedule()]
    assert shares == approx([0.2 if "time" in kind.scheme else 0.25] * 4, abs=0.002)


@pytest.mark.parametrize("groups", [6, 40, 3000])
def test_a_continued_split_puts_each_group_where_it_was(groups):
    rows, base = SimpleNamespace(group=np.arange(groups) * 1.0), RandomSplit(3, 0.2, 5)
    first, continued = (SPLITS[kind](base, rows) for kind in (GroupedSplit, ContinuedSplit))
    assert np.array_equal(first.bucket(rows), continued.bucket(rows))


def test_few_groups_of_any_size_each_get_a_fold():
    rows = SimpleNamespace(group=np.repeat([1.0, 2, 3, 4, 5], [900, 1, 2, 3, 50]))
    for seed in range(20):
        split = GroupedSplit.of(RandomSplit(seed, 0.2, 5), rows.group)
        assert len(set(split.segment(rows))) == 5
        assert 0 < split.held_out(rows).sum() < len(rows.group)


def series(rows=300, a_day=3, seed=0):
    """A table sorted by date, whose target has a trend that bends upward."""
    frame, day = mixed_table(seed, rows), np.arange(rows) // a_day
    return frame.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), y=frame.y + (day / 25) ** 2)


DATED = {"target": "y", "features": "a,b,date"}


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_sorted_by_a_date_is_tested_on_its_future(step):
    frame = series()[::step].reset_index(drop=True)
    with limited(BLOCK_BYTES=2000):
        model = linserve.train(frame, **DATED)
    future = frame.date >= "2024-03-21"
    assert model.card.holdout == Holdout("time_ordered", None, "date", "2024-03-21")
    assert list(held_out_rows(model)) == list(frame.index[future])
    errors = linserve.train(frame[~future], **DATED).predict(frame[future]) - frame.y[future]
    assert model.card.metrics.test["rmse"] == approx(np.sqrt(np.mean(errors**2)))
    at_random = linserve.train(frame, order_by="none", **DATED)
    assert (at_random.card.holdout, at_random.card.options["order_by"]) == (Holdout("random"), None)
    assert figures(at_random) == approx(figures(model))


@pytest.mark.parametrize(
    ("frame", "features"),
    [
        (series().sample(frac=1, random_state=0), "a,date"),
        (pd.concat([series(64), series(64, seed=1)]), "a,date"),
        (series(a_day=150), "a,date"),
        (series(), "a,b"),
    ],
    ids=["shuffled", "sorted within blocks", "two dates", "not an input"],
)
def test_other_tables_are_tested_at_random(frame, features):
    with limited(BLOCK_BYTES=8 * 4 * 64):
        assert linserve.train(frame, target="y", features=features).card.holdout.scheme == "random"


def test_the_latest_rows_are_those_with_a_target_and_a_time():
    frame = series(250, 1).assign(week=np.arange(250.0))
    frame.loc[200:, "y"], frame.loc[199, "week"] = np.nan, np.nan
    model = linserve.train(frame, target="y", features="a", order_by="week")
    assert (list(held_out_rows(model)), model.card.holdout.since) == (list(range(159, 199)), 159)
    assert "order_by_missing" in note_codes(model)


def test_a_counter_can_be_the_order_without_becoming_an_input():
    frame = series()[["a", "y"]].assign(obs=np.arange(1, 301))
    model = linserve.train(frame, target="y", order_by="obs")
    assert ([c.name for c in model.card.inputs], model.card.holdout.since) == (["a"], 241)


@pytest.mark.parametrize("algorithm", ["ridge", "logistic"])
def test_folds_in_time_are_scikit_learns(algorithm):
    frame, target = series(a_day=1), "y" if algorithm == "ridge" else "won"
    options = {"target": target, "features": "a,b", "algorithm": algorithm, "alpha": "auto", "order_by": "date"}
    curve, costs = linserve.train(frame.sample(frac=1, random_state=0), **options).card.validation, []
    X, y, alpha = frame[["a", "b"]].to_numpy(), frame[target].to_numpy(), curve.alphas[12]
    for past, future in TimeSeriesSplit(5).split(X):
        n = len(past)
        peer = make_pipeline(
            StandardScaler(), Ridge(alpha * n) if target == "y" else LogisticRegression(C=1 / alpha / n)
        )
        peer.fit(X[past], y[past])
        if target == "y":
            costs.append(mean_squared_error(y[future], peer.predict(X[future])) / 2)
        else:
            costs.append(log_loss(y[future], peer.predict_proba(X[future])))
    assert curve.cost[12] == approx(np.mean(costs), rel=1e-4)


def twins(rows=240):
    """Each patient has four nearly equal rows, and the inputs say nothing of the target."""
    rng, patient = np.random.default_rng(0), np.arange(rows) % (rows // 4)
    frame = pd.DataFrame(rng.normal(size=(rows, 40))[patient] + 0.01 * rng.normal(size=(rows, 40))).add_prefix("x")
    return frame.assign(patient=patient, y=(rng.normal(size=rows)[patient] > 0).astype(int))


@pytest.mark.parametrize("algorithm", ["ridge", "lasso", "logistic"])
@pytest.mark.parametrize("order_by", [None, "x0"])
def test_groups_stop_a_model_from_being_paid_for_memorising(algorithm, order_by):
    options = {"target": "y", "algorithm": algorithm, "alpha": "auto", "test_size": 0}
    grouped = linserve.train(twins(), group_by="patient", order_by=order_by, **options).card
    leaking = linserve.train(twins(), exclude="patient", **options).card
    assert min(grouped.validation.cost) > 1.5 * min(leaking.validation.cost)
    assert "patient" not in [column.name for column in grouped.inputs]


@pytest.mark.parametrize("spell", [int, "id-{}".format, lambda n: 2**60 + n], ids=["numbers", "text", "long"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_ids_may_be_many_and_of_any_kind(spell, suffix, tmp_path):
    frame, path = mixed_table(0, 600).assign(id=[spell(n % 200) for n in range(600)]), tmp_path / f"t.{suffix}"
    getattr(pl.DataFrame(frame.to_dict("list")), f"write_{suffix}")(path)
    with limited(MAX_LEVELS=50, BLOCK_BYTES=8000):
        model = linserve.train(path, target="y", features="a", group_by="id")
    tested = frame.id.isin(frame.id[held_out_rows(model)])
    assert (model.card.std_errors.clusters, model.card.rows.test, tested.sum()) == (200, 120, 120)


def test_rows_with_no_group_are_one_group():
    frame = mixed_table(0).assign(firm=[None if n < 9 else f"f{n % 40}" for n in range(300)])
    model = linserve.train(frame, target="y", features="a", group_by="firm")
    assert (model.card.std_errors.clusters, note_codes(model)) == (41, ["group_by_missing"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order_by": "city"}, "dates or numbers"),
        ({"order_by": "dat"}, "'date'"),
        ({"group_by": "y"}, "both the target"),
        ({"group_by": "one", "algorithm": "ridge"}, "too few groups"),
    ],
)
def test_columns_that_cannot_split_are_refused(options, words):
    with pytest.raises(Invalid, match=words):
        linserve.train(series().assign(one=1), target="y", features="a", **options)


@pytest.mark.parametrize("options", [{}, {"algorithm": "ridge"}, {"algorithm": "lasso", "group_by": "city"}])
def test_appends_keep_the_order_and_every_row(options, train):
    frame = series(1200, 60)
    train(frame[:600], **DATED, **options)
    for start, stop in (600, 900), *((day, day + 60) for day in range(900, 1200, 60)):
        model = train(frame[start:stop], append=True)
        assert model.card.live
        assert model.card.holdout.order_by == "date"
        assert held_out_rows(model).min() >= start
    whole = linserve.train(frame, **DATED, **options | ({"alpha": model.card.options["alpha"]} if options else {}))
    assert figures(model) == approx(figures(whole), rel=1e-6)


def test_like_splits_as_its_version_did(train):
    first, second = (series(seed=seed)[["a", "y", "city"]].assign(obs=np.arange(300)) for seed in (0, 1))
    before = train(first, target="y", order_by="obs", group_by="city", std_errors="hc3").card
    after = train(second, like="default").card
    assert (after.holdout, after.std_errors, after.inputs) == (before.holdout, before.std_errors, before.inputs)


def test_the_gate_does_not_count_the_errors_of_extrapolating(train):
    frame = series(900, 1)
    frame["y"] = mixed_table(0, 900).y + 8 * (frame.index > 740)
    train(frame[:800], **DATED)
    assert train(frame, **DATED).card.live


def test_the_command_and_the_report_say_how_it_was_measured(tmp_path):
    series().rename(columns={"city": "<city>"}).to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["--target", "y", "--features", "a,date", "--group-by", "<city>", "--store", str(tmp_path / "store")]
    printed = CliRunner().invoke(main, ["train", str(path), *flags]).stdout
    page = make_report(linserve.train(path, target="y", features="a,date", group_by="<city>"), show_rows=False).body
    assert "<city>" not in page
    for text in printed, html.unescape(page):
        assert "the latest by 'date', from 2024-03-21 on, in groups of '<city>'" in text
        assert "clustered by '<city>', which has 4 groups" in text


@pytest.mark.parametrize("seed", range(2))
def test_sound_retrains_of_a_trend_go_live_and_a_scrambled_one_does_not(seed, train):
    frame = series(1500, 5, seed)
    for start, stop in (0, 500), (0, 550), (0, 700), (300, 900), (300, 1000), (0, 1400), (600, 1500):
        assert train(frame[start:stop], **DATED).card.live
    scrambled = frame.assign(y=np.random.default_rng(seed).permutation(frame.y))
    assert not train(scrambled, **DATED).card.live
