"""The Export dialog saves the very bytes that the API gives."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import stored, visit

pytestmark = pytest.mark.external


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_a_model_is_saved_as_sql_and_as_onnx(page, server):
    stored(server, "taken")
    visit(page, "/console/models/taken/versions")
    page.get_by_role("button", name="Export").click()
    page.get_by_label("Database").select_option("postgres")
    page.get_by_label("Table", exact=True).fill("a.b & c")
    asked = {"dialect": "postgres", "table": "a.b & c"}
    assert downloaded(page) == ("taken@1.sql", server.get("/models/taken/export", params=asked).content)

    page.get_by_role("button", name="Export").click()
    page.get_by_label("Format").select_option("onnx")
    expect(page.get_by_label("Database")).to_be_hidden()
    assert downloaded(page) == ("taken@1.onnx", server.get("/models/taken/export?format=onnx").content)
