"""A model's HTML shares a page with other outputs, and must leave them alone."""

import re
import shutil

import numpy as np
import pytest

import linserve

NAME = '<img src=x onerror=alert(1)> id="a" $b$'


@pytest.fixture(scope="module")
def model():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    return linserve.train({NAME: x, "y</style>": x + noise}, target="y</style>")


@pytest.mark.slow
def test_two_displays_share_no_id_and_refer_only_to_their_own(model):
    tags = ["".join(re.findall(r"<[^<>]*>", model._repr_html_())) for _ in range(2)]
    first, second = (set(re.findall(r' id="([^"]+)"', each)) for each in tags)
    assert not first & second
    assert set() < set(re.findall(r'(?:href="#|url\(#|labelledby=")([^")]+)', tags[0])) <= first


@pytest.mark.external
def test_styles_stay_inside_and_text_stays_text(model):
    from playwright.sync_api import sync_playwright

    outside = "<style>.output td { color: red }</style><h1>a</h1><table class=card><tr><td>b</table><div class=output>"
    styles = """() => [...document.querySelectorAll('html, body, body > h1, body > table, body > table td')].map(e =>
        ['color', 'background', 'font', 'margin', 'padding', 'border', 'box-sizing', 'color-scheme', '--ink']
        .map(name => getComputedStyle(e).getPropertyValue(name)))"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(f"<!doctype html>{outside}")
        before = page.evaluate(styles)
        page.eval_on_selector(".output", "(e, html) => e.innerHTML = html", model._repr_html_())
        assert page.evaluate(styles) == before
        assert page.locator("img").count() == 0
        assert page.locator(".output figure svg").count() > 1
        assert NAME in page.locator(".output th.name").all_text_contents()
        assert page.eval_on_selector(".output td.number", "e => getComputedStyle(e).color") == "rgb(23, 28, 38)"
