"""What only a browser shows: where a report's lines break, and the console's rule for numbers."""

from decimal import Decimal
from importlib.resources import files

import numpy as np
import pytest

import linserve
from linserve.report import make_report
from linserve.report.figures import figure
from tests.support.browsing import chromium, tab

pytestmark = pytest.mark.external

BROKEN_WORDS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\p{L}{2,}/gu)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1 && !texts.currentNode.parentElement.closest("code")) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def call(browser):
    """Calls a function of figures.js with each of a list of arguments."""
    source = (files("linserve.server.console") / "static/figures.js").read_text("utf-8")
    script = """async ([source, name, calls]) => {
      const module = await import(`data:text/javascript;charset=utf-8,${encodeURIComponent(source)}`);
      return calls.map((values) => module[name](...values));
    }"""
    with tab(browser) as page:
        yield lambda name, calls: page.evaluate(script, [source, name, calls])


def read(text):
    return Decimal(text.replace(",", "").replace("−", "-"))


def test_on_a_phone_no_word_breaks_and_nothing_overflows(browser):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["One_and_Half_Story_Unfinished_All_Ages", "Duplex", "Northridge_Heights"], 90)
    table = {"neighbourhood_classification": kinds, "the_same_classification_again": kinds}
    table |= {"YearsWithTheCurrentSupervisor": rng.normal(size=90), "y": rng.choice(["Unsatisfactory", "b", "c"], 90)}
    html = make_report(linserve.train(table, target="y"), show_rows=False).page()
    with tab(browser, viewport={"width": 360, "height": 700}) as page:
        page.set_content(html)
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_console_writes_a_figure_as_the_report_does(call):
    rng = np.random.default_rng(0)
    values = [0, 1234567.8, 999.96, 0.5, 9.997e-5]
    values += (rng.normal(size=500) * 10.0 ** rng.integers(-20, 20, 500)).tolist()
    calls = [[value, digits] for value in values for digits in (2, 4, 6)]
    assert call("figure", calls) == [figure(*arguments) for arguments in calls]


def test_contributions_add_up_as_shown_and_an_interval_has_two_ends(call):
    rng = np.random.default_rng(0)
    answers = []
    for scale in 10.0 ** rng.choice([-30, -6, -2, 0, 0, 2, 5, 9, 30], 1000):
        baseline, half = scale * rng.normal() * 10 ** rng.uniform(0, 6), scale * 10 ** rng.uniform(-4, 1)
        parts = (scale * rng.normal(size=rng.integers(13)) * rng.choice([0, 1e-5, 1, 1, 50])).tolist()
        total = baseline + sum(parts)
        answers.append({"baseline": baseline, "contributions": parts, "interval": [total - half, total + half]})
    for answer, shown in zip(answers, call("answerFigures", [[answer] for answer in answers]), strict=True):
        assert read(shown["baseline"]) + sum(map(read, shown["contributions"])) == read(shown["total"])
        low, high = map(read, shown["interval"].split(" to "))
        assert low < read(shown["total"]) < high
        close = {"rel": 0, "abs": float(high - low) / 4}
        assert [float(low), float(high)] == pytest.approx(answer["interval"], **close)
        assert [float(read(text)) for text in shown["contributions"]] == pytest.approx(answer["contributions"], **close)


def test_an_answer_has_the_digits_that_it_needs(call):
    thirds = {"baseline": 180_000.4, "contributions": [100.4, 0, 100.4, -7.1], "noise": 22_000}
    narrow = {"baseline": 101_327.07, "interval": [101_326.71, 101_327.43], "noise": 0.18}
    exact = {"baseline": 5, "contributions": [2], "interval": [7 - 1e-15, 7 + 1e-15]}
    shown = call("answerFigures", [[thirds], [narrow], [exact]])
    assert (shown[0]["total"], shown[0]["contributions"]) == ("180,194", ["+101", "0", "+100", "−7"])
    assert shown[1]["interval"] == "101,326.71 to 101,327.43"
    assert shown[2]["interval"] == "7 ± 8.9e−16"
