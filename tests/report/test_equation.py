"""The equation as it is printed, worked out by hand on the training rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import softmax

import linserve
from linserve.report import make_report
from tests.report.reading import Page

ROWS = 300
rng = np.random.default_rng(0)
NOISE = rng.normal(size=ROWS)
HOURS = rng.integers(72, size=ROWS)
TABLE = pd.DataFrame(
    {
        "a": rng.uniform(1, 9, ROWS),
        "gappy": np.where(rng.random(ROWS) < 0.3, np.nan, rng.normal(5000, 3, ROWS)),
        "year": rng.integers(2000, 2024, ROWS),
        "stamp": 1.7e9 + rng.uniform(0, 900, ROWS),
        "tiny": rng.normal(size=ROWS) * 1e-30,
        "city": rng.choice(["Lyon", "Nice", "Paris"], ROWS),
        "at": pd.Timestamp("2024-03-01") + pd.to_timedelta(HOURS, "h"),
        **{f"x{n}": rng.normal(size=ROWS) for n in range(12)},
    }
)
TABLE["seen"] = TABLE["at"].mask(rng.random(ROWS) < 0.3)
A, IN_NICE, MANY = TABLE["a"], TABLE["city"] == "Nice", [f"x{n}" for n in range(12)]
GRADES = np.array(list("pqrstu"))
MODELS = {
    "plain": (3 * A + 2 * IN_NICE + NOISE, "a,city", {}),
    "time of day": (3 * HOURS + NOISE, "at", {}),
    "date in a product": (HOURS * (1 + IN_NICE) + NOISE, "at*city", {}),
    "date squared": ((HOURS - 30) ** 2 + NOISE, "at,at^2", {}),
    "date with gaps": (HOURS + NOISE, "seen,a", {}),
    "date, no intercept": (HOURS + NOISE, "at,a", {"intercept": 0}),
    "date as target": (TABLE["at"] + pd.to_timedelta(A.round(), "D"), "at,a", {}),
    "cubic of a year": ((TABLE["year"] - 2010) ** 3 / 70 + NOISE, "year,year^2,year^3", {}),
    "large offset": (TABLE["stamp"] / 7 - 1.7e9 / 7 + NOISE, "stamp,tiny", {}),
    "narrow target": (101_327 + A / 100 + NOISE / 1000, "a", {}),
    "huge target": ((A + NOISE) * 1e40, "log(a),a:city", {}),
    "gaps": (TABLE["gappy"].fillna(5001) * 9 - 45_000 + NOISE, "gappy*city", {}),
    "fixed intercept": (A + NOISE, "a,city", {"intercept": -2.5}),
    "many terms": (TABLE[MANY] @ 2.0 ** np.arange(12) + NOISE, MANY, {}),
    "lasso": (A + NOISE, ["a", "year", *MANY], {"algorithm": "lasso", "alpha": 0.1}),
    "two classes": (HOURS + 20 * NOISE > 30, "at,year,city", {}),
    "three classes": (GRADES[np.digitize(HOURS + 20 * NOISE, [20, 50])], "at,city", {}),
    "six classes, penalised": (GRADES[np.digitize(A + NOISE, [2, 4, 5, 6, 8])], "a,year", {"alpha": 0.01}),
}


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("linserve.report.plots.draw_plots", lambda *_: [])


def printed(model):
    """The whole equations, each as its two sides, and the words under them."""
    section = re.search(r'<h2 id="equation">.*?</section>', make_report(model).body, re.S)[0]
    section = section.rpartition("<details>")[2]
    lines = re.findall(r'<p class="equation">.*?</p>', section, re.S)
    return [Page(line).text.split(" = ") for line in lines], Page(section).text


def number(text):
    return float(text.replace(",", "").replace("−", "-"))


def value_of(factor, words):
    """A factor for each row, from nothing but the table and the page's words."""
    if found := re.fullmatch(r"(.+)\^(\d)", factor):
        return value_of(found[1], words) ** int(found[2])
    if found := re.fullmatch(r"log\((.+)\)", factor):
        return np.log(value_of(found[1], words))
    if found := re.fullmatch(r"(\w+)=(.+)", factor):
        return TABLE[found[1]].isna() if found[2] == "(missing)" else TABLE[found[1]] == found[2]
    if found := re.fullmatch(r"\(days from (\S+) to (\w+)\)", factor):
        values = (TABLE[found[2]] - pd.Timestamp(found[1])) / pd.Timedelta(days=1)
    else:
        values = TABLE[factor].astype(float)
    fill = re.search(rf" {re.escape(factor)} counts as (\S+)[.;] ", words + " ")
    return values.fillna(number(fill[1])) if fill else values


def worked_out(side, words):
    total = np.zeros(ROWS)
    for summand in side.replace(" − ", " + −").split(" + "):
        size, *factors = summand.split(" × ")
        total += number(size) * np.prod([value_of(factor, words) for factor in factors], axis=0)
    return total


def fitted(case):
    y, features, options = MODELS[case]
    return linserve.train(TABLE.assign(y=y), target="y", features=features, test_size=0, **options)


@pytest.mark.parametrize("case", MODELS)
def test_the_printed_equation_gives_the_model_s_answer(case):
    model = fitted(case)
    equations, words = printed(model)
    scores = [worked_out(right, words) for _, right in equations]
    if model.card.classes:
        reference = [np.zeros(ROWS)] * (len(model.card.classes) - len(scores))
        assert softmax(np.column_stack(reference + scores), axis=1) == approx(model.predict_proba(TABLE), abs=1e-4)
    else:
        answers = model.predict(TABLE)
        assert scores[0] == approx(answers, rel=0, abs=2e-5 * np.ptp(answers))


def test_a_level_that_has_no_coefficient_counts_at_the_average_effect():
    known = TABLE.assign(y=A + 9 * IN_NICE + NOISE)
    model = linserve.train(known, target="y", features="a,city", missing="impute")
    [(_, right)], _ = printed(model)
    shift = np.diff(model.predict([{"a": 1, "city": "Lyon"}, {"a": 1, "city": None}]))[0]
    assert number(re.search(r"(\S+) × city=\(missing\)", right)[1]) == approx(shift, abs=1e-3)


def test_without_a_sample_the_equation_still_gives_the_answer():
    model = fitted("large offset")
    [(_, right)], words = printed(replace(model, sample=None))
    assert worked_out(right, words) == approx(model.predict(TABLE), abs=0.01)


def test_a_date_is_counted_from_a_day_among_its_own_and_round_numbers_stay_short():
    model = linserve.train(TABLE.assign(y=10 + 3 * HOURS - A / 2), target="y", features="at,a")
    assert printed(model)[0] == [["y", "82 + 72 × (days from 2024-03-02 to at) − 0.5 × a"]]
    assert printed(fitted("date as target"))[0][0][0] == "(days from 1970-01-01 to y)"


def test_a_long_equation_opens_with_its_largest_terms_and_counts_the_rest():
    opening = Page(re.search(r'<p class="equation">.*?</p>', make_report(fitted("many terms")).body, re.S)[0]).text
    assert re.findall(r"x\d+", opening) == MANY[4:]
    assert opening.endswith("+ 4 more terms")
