"""An export predicts what its model does, and nothing where the model refuses. New families and terms are included."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache
from itertools import pairwise, starmap
from typing import get_args

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import linserve
from linserve.families import FAMILIES as FITTED
from linserve.families import AnyFamily, Gaussian
from linserve.terms.formula import FUNCTIONS
from linserve.terms.inputs import Input
from linserve.terms.transforms import IsMissing
from tests.export.engines import assert_agrees, columns_of, expected
from tests.support.handmade import AREA, make_model, random_cells, term
from tests.support.problems import mixed_table, with_gaps
from tests.terms.test_transforms import table
from tests.training.test_families import drawn

# Those that are fitted, and those that only serve a fit, such as a logged target's.
FAMILIES = get_args(AnyFamily)
INF, NAN = float("inf"), float("nan")
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
SPELLINGS = st.text("aAb01. ", max_size=4)
AWKWARD = [
    *(
        "it's",
        'say "hi"',
        "back\\slash",
        "ends\\",
        "select",
        "NULL x",
        "two\nlines",
        "a -- b",
        "/* c */",
        "100%",
        "{0}",
    ),
    *("Ünï çödé", "東京", "🙂", "`tick`", "[box]", "$1", ":name", "a;b", "prediction", "_ls_score", "source", "x" * 60),
]


def varied(frame, **changes):
    """The table's first rows, then its first row once for each given value of each named column."""
    columns = columns_of(frame[:12])
    for changed, values in changes.items():
        for value in values:
            for name, column in columns.items():
                column.append(value if name == changed else column[0])
    return columns


def with_effects(seed, **columns):
    """A table in which each value of each column has its own effect on y."""
    rng, frame = np.random.default_rng(seed), pd.DataFrame(columns)
    effects = (rng.normal(size=len(frame))[pd.factorize(frame[name])[0]] for name in frame)
    return frame.assign(y=sum(effects) + rng.normal(0, 0.01, len(frame)))


@cache
def of_family(kind):
    frame, options = drawn(kind() if kind in FITTED else Gaussian())
    model = linserve.train(with_gaps(frame, ["b", "kind"], 0.2), **options | {"features": "a,log(b),city,kind"})
    return (model if kind in FITTED else model.with_card(family=kind())), frame[["a", "b", "city", "kind"]]


@pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
def test_every_family(engine, kind):
    model, frame = of_family(kind)
    rows = varied(frame, a=[None, NAN, INF, -INF], b=[None, NAN, 0.0, -1.0, INF], city=[None, "Rome"], kind=[None, "x"])
    assert_agrees(engine, model, rows, refused=10)


@pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
def test_scores_far_beyond_the_range_of_exp(engine, kind):
    model, frame = of_family(kind)
    with np.errstate(all="ignore"):
        refused = 2 * np.isinf(model.card.family.mean(np.full((1, model.card.family.outputs), 1e4))).any()
    assert_agrees(engine, model, varied(frame, a=[1e3, -1e3, 1e5, -1e5, 1e300, -1e300]), refused=refused)


@cache
def of_transform(tag, gaps):
    written = f"{tag}({'b' if 'number' in FUNCTIONS[tag].takes else 'at'})"
    features = f"{written}*city,{written}*a,{written}:curve(w),curve(w),b,at"
    return linserve.train(
        with_gaps(table(0), ["b", "at", "city"], gaps), target="y", features=features, algorithm="ridge", alpha=1e-3
    )


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("tag", FUNCTIONS)
def test_every_transform_alone_and_in_products(engine, tag, gaps):
    times = [datetime(2020, 2, 29, 23, 59, 59, 999_000), datetime(1969, 12, 31, 23), datetime(2100, 3, 1, 1), None]
    frame = table(1)[["a", "b", "w", "at", "city"]]
    rows = varied(frame, b=[1e-3, 1e3, None], w=[-5.0, 50.0, INF], at=times, city=[None, "Rome"])
    assert_agrees(engine, of_transform(tag, gaps), rows, refused=2 if gaps else 5)


def test_the_calendar_over_centuries(engine):
    model = linserve.train(table(0), target="y", features="year(at),month(at),weekday(at)")
    firsts = [date(year, month, 1) for year in (1, 1600, 1900, 1970, 2000, 2023, 2024, 9999) for month in range(1, 13)]
    assert_agrees(engine, model, {"at": [*firsts, *(day - timedelta(1) for day in firsts[1:])]})


def test_powers_that_overflow_or_vanish(engine):
    model = linserve.train(mixed_table(0), target="y", features="a,a^2,b^3,a:c,log(b)^2")
    rows = varied(mixed_table(1)[["a", "b", "c"]], a=[1e200, -1e100, 1e-200], b=[1e150, 1e-150], c=[1e-300])
    assert_agrees(engine, model, rows, refused=2)


def test_whole_numbers_are_not_multiplied_or_divided_as_integers(engine):
    frame = with_effects(0, n=np.arange(1, 60) * 10**8, k=np.arange(59) % 7)
    model = linserve.train(frame, target="y", features="n^3,n:k,curve(k)")
    assert_agrees(engine, model, columns_of(frame[["n", "k"]]))


def test_a_slope_that_is_nearly_one_is_kept(engine):
    model = linserve.train(pd.DataFrame({"x": [1.0, 2, 4, 8], "y": [1.0, 2, 4, 8.1]}), target="y")
    parameters = replace(model.parameters, weights=np.array([[1 + 2e-8]]), intercept=np.zeros(1))
    assert_agrees(engine, replace(model, parameters=parameters), {"x": [1e3, -7.0]})


def test_awkward_names_levels_and_classes(engine):
    rng, rows = np.random.default_rng(0), 20 * len(AWKWARD)
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in AWKWARD})
    frame["group"], frame["y"] = AWKWARD * 20, rng.choice(AWKWARD[:7], rows)
    model = linserve.train(with_gaps(frame, AWKWARD[::2], 0.1), target="y", algorithm="logistic", alpha=0.01)
    assert {column.name for column in model.card.inputs} == {*AWKWARD, "group"}
    assert_agrees(engine, model, varied(frame.drop(columns="y"), group=[*AWKWARD, "it''s", "ends"]), refused=2)


@pytest.mark.parametrize("classes", [(False, True), (0, 1), (1.5, 2.5, 10.0), ("no", "yes")], ids=str)
def test_a_label_keeps_its_type(engine, classes):
    frame = mixed_table(0).assign(y=lambda f: pd.qcut(f.y, len(classes), labels=False).map(classes.__getitem__))
    model = linserve.train(frame, target="y", features="a,b", algorithm="logistic")
    assert_agrees(engine, model, varied(frame[["a", "b"]], a=[None]), refused=1)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_stored_threshold(engine, positive):
    frame = mixed_table(0)
    options = {"target": "won", "features": "a,b", "algorithm": "logistic"}
    model = linserve.train(frame, **options, threshold=0.2, positive=str(positive))
    assert (model.predict(frame) != linserve.train(frame, **options).predict(frame)).any()
    assert_agrees(engine, model, columns_of(frame[["a", "b"]][:100]))


@pytest.mark.parametrize("algorithm", ["linear", "quantile", "huber"])
def test_a_logged_target(engine, algorithm):
    frame = mixed_table(0)
    model = linserve.train(frame, target="log(y)", features="a,city", algorithm=algorithm)
    assert_agrees(engine, model, varied(frame[["a", "city"]], a=[1e6, -1e6]), refused=1)


def test_an_exposure(engine):
    frame = mixed_table(0).assign(n=lambda f: np.random.default_rng(0).poisson(f.w * f.b))
    model = linserve.train(frame, target="n", features="b,city", algorithm="poisson", exposure="w")
    assert_agrees(engine, model, varied(frame[["b", "city", "w"]], w=[-1.0, None]), refused=2)


@pytest.mark.parametrize("had_gaps", [True, False])
def test_missing_value_markers(engine, had_gaps):
    frame = mixed_table(0)
    if had_gaps:
        frame.loc[::9, "a"], frame.loc[::11, "b"], frame.loc[::7, "city"] = -999.9, -1, "unknown"
    markers = ["-999.9", "b=-1", "unknown"]
    model = linserve.train(frame, target="y", features="a,b,city", missing_values=markers)
    twin = float(np.float32(-999.9))
    rows = varied(mixed_table(1), a=[-999.9, twin, -1.0], b=[-1.0, -999.9], city=["unknown", "Unknown", "-999.9", ""])
    assert_agrees(engine, model, rows, refused=0 if had_gaps else 8)


def test_booleans_and_numbers_as_levels(engine):
    frame = with_effects(0, flag=[True, False] * 30, size=[1, 10, 200] * 20, dose=[0.0, 0.5, 2.25, 10.0, -1.5] * 12)
    model = linserve.train(frame, target="y", categorical="size,dose")
    rows = varied(frame, flag=[None], size=[2, 100], dose=[1.0, 5.0])
    assert_agrees(engine, model, rows, refused=5)
    assert_agrees(engine, model, rows, {"dose": "DECIMAL(9, 3)", "size": "DOUBLE PRECISION"}, refused=5)
    assert_agrees(
        engine, model, rows | {"flag": [flag if flag is None else int(flag) for flag in rows["flag"]]}, refused=5
    )


@pytest.mark.parametrize("words", [["no", "yes"], ["Yes", "No"], ["T", "F"], ["yes", None]], ids=str)
def test_duckdb_scores_a_file_whose_words_it_reads_as_booleans(words, tmp_path):
    path = tmp_path / "answers.csv"
    with_effects(0, answer=words * 30).assign(y=lambda frame: np.arange(len(frame)) % 4).to_csv(path, index=False)
    model, connection = linserve.train(path, target="y"), duckdb.connect()
    connection.read_csv(str(path)).create("input")
    scored = connection.sql(linserve.to_sql(model)).df()
    assert scored.answer.dtype.kind == "b"
    assert list(scored.prediction) == pytest.approx(list(model.predict(path)))


def test_the_case_of_a_level_matters_only_in_a_short_code(engine):
    frame = with_effects(0, code=["Mg", "MG", "a", "Nice", "St. Malo", "07"] * 10)
    rows = {"code": ["Mg", "MG", "mg", "a", "A", "NICE", "nice", "st. malo", "07", "7", "7.0", "70"]}
    assert_agrees(engine, linserve.train(frame, target="y"), rows, refused=3)


def test_padding_is_trimmed(engine):
    model = linserve.train(with_effects(0, code=["a", "Nice"] * 10), target="y")
    assert_agrees(engine, model, {"code": [" a", "a ", "a   ", " Nice ", " "]}, refused=1)


def test_times_keep_their_microseconds_and_zones(engine):
    start = datetime(2024, 3, 31, 0, 59, 59)
    frame = pd.DataFrame({"at": [start + timedelta(minutes=7 * n) for n in range(400)], "y": np.arange(400.0)})
    model = linserve.train(frame, target="y", features="at,hour(at)")
    times = [start + timedelta(hours=9 * n, microseconds=250_250 * n) for n in range(1, 5)]
    zoned = [time.replace(tzinfo=zone) for time in times for zone in (UTC, timezone(-timedelta(hours=3.5)))]
    for values in (times, zoned, [time.date() for time in times]):
        assert_agrees(engine, model, {"at": values})
        assert_agrees(engine, model, {"at": [value.isoformat() for value in values]})


def test_text_among_numbers_and_dates_is_a_gap_or_gives_null(database):
    frame = with_gaps(table(0), ["a", "at"], 0.2)
    model = linserve.train(frame, target="y", features="a,b,at", missing_values=["none"])
    texts = ["", "NA", " n/a ", "NaN", "None", "abc", "1 2 x"]
    clean = pd.DataFrame({"a": ["51.5", "1e1"], "b": ["2", "-.5"], "at": "2021-05-06"})
    rows = varied(clean, a=texts, b=texts, at=[*texts, "2021-02-31", "12", "now"])
    assert_agrees(database, model, rows, refused=2 + 7 + 5)


@pytest.mark.parametrize("kind", ["TEXT", "VARCHAR(40)"])
def test_text_that_only_resembles_a_number_or_a_date_gives_null(database, kind):
    model = linserve.train(table(0), target="y", features="a,at")
    days = ["2024-02-29", "2000-02-29", "2021-12-31T23:59:59.5Z", "2021-04-30 08:00:00+05:30"]
    no_days = ["2023-02-29", "1900-02-29", "2021-04-31", "2021-13-01", "2021-05-06 25:00", "2021-05-06 or so"]
    clean = pd.DataFrame({"a": [" +5. ", "1E-120", "1e+05", ".5"], "at": days})
    rows = varied(clean, a=["1e999", "-", ".", "1.2.3", "e5", "1 2"], at=no_days)
    assert_agrees(database, model, rows, {"a": kind, "at": kind}, refused=12)


def test_text_is_not_read_with_a_point_when_the_model_learned_a_decimal_comma(database, tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n1.250,5;3\n2.000,25;5\n4.100,75;9,5\n")
    model = linserve.train(tmp_path / "t.csv", target="y")
    assert database.run(model, {"x": ["1.250"]}) == {"prediction": (None,)}
    assert_agrees(database, model, {"x": [1.25]})


@pytest.mark.slow
def test_thousands_of_levels(engine):
    shop = Input("shop", "category", tuple(f"Shop {n}" for n in range(5000)))
    model = make_model([shop, AREA], [term(shop), term(shop, AREA)])
    rows = {"shop": ["Shop 0", "Shop 4999", "SHOP 999", "Shop 5000"], "area": [1.0, 2.0, 3.0, 4.0]}
    assert_agrees(engine, model, rows, refused=1)


@pytest.mark.slow
def test_thousands_of_terms_on_a_table_as_wide_as_postgres_takes(engine):
    inputs = [Input(f"x{n}", "number", imputed=n < 200) for n in range(1600)]
    terms = [*map(term, inputs), *(term(IsMissing(c.name)) for c in inputs[:200]), *starmap(term, pairwise(inputs))]
    model = make_model(inputs, terms, ["no", "yes"])
    rows = pd.DataFrame(random_cells(inputs, 3).round() / 16).add_prefix("x")
    rows.loc[2, "x1599"] = None
    # A row of so many doubles would not fit in one of PostgreSQL's pages.
    assert_agrees(engine, model, columns_of(rows), dict.fromkeys(rows, "REAL"), refused=1)


def test_more_classes_than_a_function_takes_arguments(engine):
    assert_agrees(engine, make_model([AREA], classes=list(range(130))), {"area": [1.0, 9.0, None]}, refused=1)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=TEXTS, levels=st.lists(SPELLINGS | TEXTS, min_size=1, unique=True), others=st.lists(SPELLINGS))
def test_any_level_gets_its_effect_and_no_other_text_gets_a_wrong_one(database, name, levels, others):
    model = make_model([Input(f"c{name}", "category", tuple(levels), imputed=True)], algorithm="ridge")
    assert_agrees(database, model, {f"c{name}": [level for level in levels if level.strip()] + [None]})
    # Beside a gap, the model takes blank text for one too, even if it has such a level. So does an export.
    blanks = {f"c{name}": ["", None]}
    assert database.run(model, blanks)["prediction"] == pytest.approx(tuple(model.predict(blanks)))
    rows = {f"c{name}": [text for text in others if text.strip()] + [None]}
    pairs = zip(database.run(model, rows)["prediction"], expected(model, rows)["prediction"], strict=True)
    assert [found for found, wanted in pairs if found is not None and found != pytest.approx(wanted)] == []


def test_a_model_from_scikit_learn(engine):
    frame = mixed_table(0)
    model = linserve.from_sklearn(LinearRegression().fit(frame[["a", "b"]], frame.y))
    assert_agrees(engine, model, varied(frame, a=[None]), refused=1)


@cache
def with_curves(target):
    frame = table(0, 3000)
    frame["y"] += np.sin(frame.a / 4) * frame.b * 3 + (frame["at"].dt.hour > 12)
    return linserve.train(with_gaps(frame, ["b"], 0.15), target=target, features="a,b,at,city,kind", curves=True)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["y", "won"])
def test_curves_and_pairs(engine, target):
    assert any(len(term.inputs) > 1 for term in with_curves("y").parameters.terms)
    rows = varied(table(1), a=[-1e3, 1e3, None], b=[None, 1e3], city=["Rome"])
    assert_agrees(engine, with_curves(target), rows, refused=1)
