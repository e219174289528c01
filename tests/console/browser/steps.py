"""What a user does in the console, and the tables that they bring."""

import csv
import io
import json
import os
import subprocess

import numpy as np
from playwright.sync_api import expect

from tests.support.browsing import ready


def sales(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    area, rooms, town = rng.uniform(50, 200, rows).round(1), rng.integers(1, 6, rows), rng.choice(["Ax", "Bay"], rows)
    price = 12 + 0.7 * area + 8 * rooms + 5 * (town == "Bay") + rng.normal(size=rows)
    return {"area": area.tolist(), "rooms": rooms.tolist(), "town": town.tolist(), "price": price.round(2).tolist()}


def stored(server, name, data=None, **options):
    """Train over HTTP, and return the card."""
    reply = server.post("/train", json={"name": name, "target": "price", "data": data or sales(), **options})
    assert reply.status_code == 201, reply.text
    return reply.json()


def visit(page, path):
    page.goto(path)
    return ready(page)


def open_options(page):
    page.locator("#options summary").click()


def number(text):
    return float(text.replace(",", "").replace("−", "-"))


def table(name, columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return {"name": name, "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def follow(page, name, role="link"):
    """Click what leads to a new page, and wait until that page's script has started."""
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()
    ready(page)


def choose(page, file):
    page.locator("[name=data]").set_input_files(file)
    expect(page.locator("#file-state")).to_contain_text("columns.")


def drop(page, *files):
    make = """files => {
        const held = new DataTransfer();
        for (const [name, text] of files) held.items.add(new File([text], name));
        return held;
    }"""
    held = page.evaluate_handle(make, [[file["name"], file["buffer"].decode()] for file in files])
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": held})


def prediction(page):
    expect(page.locator("#prediction")).not_to_have_text("–")
    return number(page.locator("#prediction").inner_text())


def run_curl(page, **variables):
    command, env = page.locator("#curl").text_content(), os.environ | {"no_proxy": "*"} | variables
    return json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True, env=env).stdout)
