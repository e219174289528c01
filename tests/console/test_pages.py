"""The console and the report over HTTP, without a browser."""

import json
import os
import secrets
from pathlib import Path
from typing import get_args

import pytest

import linserve
from linserve.errors import Invalid
from linserve.options import AlgorithmName, Options, fields_of, parse_options
from linserve.server.console.form import ELSEWHERE, option_groups
from linserve.server.jobs import kept_uploads
from linserve.store import Store
from tests.report.reading import Page
from tests.support.handmade import every_kind
from tests.support.server import Server, eventually

DATA = Path(__file__).parents[2] / "models" / "data"
HTML = {"Accept": "text/html,*/*;q=0.8"}
ADMIN = HTML | {"Authorization": "Bearer admin-secret"}
READER = HTML | {"Authorization": "Bearer read-secret"}
HOSTILE = '"><script>alert(1)</script>'
TABS = ["", "/try", "/versions", "/drift", "/performance"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for promote in ("auto", "never"):
        linserve.train(DATA / "houses.csv", target="price", name="houses", store=store, promote=promote)
    odd = {HOSTILE: [HOSTILE, "b"] * 3, f"y{HOSTILE}": [1.5, 2, 3, 4, 5, 7]}
    linserve.train(odd, target=f"y{HOSTILE}", name="odd", store=store, promote="never")
    Store(store).save(every_kind(name="imported"))
    with Server(store, admin_token="admin-secret", read_token="read-secret", max_train_bytes=50_000) as running:
        yield running


def preview(server, content, name="table.csv", headers=ADMIN, upload=None, **fields):
    return server.post(
        f"/console/uploads/{upload or secrets.token_hex(16)}/columns",
        files={"data": (name, content)},
        data=fields,
        headers=headers,
    )


@pytest.mark.parametrize("accept", [None, "*/*", "application/json", "application/json, text/html;q=0.5"])
def test_the_root_is_a_probe_unless_html_is_preferred(server, accept):
    reply = server.get("/", headers={"Accept": accept})
    assert (reply.json(), reply.headers["Vary"]) == ({"status": "alive"}, "Accept")


def test_the_models_are_listed_with_their_headline_metric(server):
    text = Page(server.get("/", headers=READER).text).text
    assert "houses Linear regression of price 1 live 2 held back 0.759 R², train" in text


@pytest.mark.parametrize("path", ["/", "/console/train?name=houses", *(f"/console/models/houses{tab}" for tab in TABS)])
def test_a_page_holds_no_data_without_the_read_token(server, path):
    for headers, status in ((HTML, 200), (HTML | {"Authorization": "Bearer wrong"}, 401)):
        reply = server.get(path, headers=headers)
        assert reply.status_code == status
        assert "locked" in Page(reply.text).ids
        assert "houses" not in reply.text


@pytest.mark.parametrize("name", ["odd", "imported"])
def test_every_page_is_strict_and_shows_users_text_as_text(server, name):
    for path in ["/", f"/console/train?name={name}", *(f"/console/models/{name}{tab}" for tab in TABS)]:
        reply = server.get(path, headers=ADMIN)
        page = Page(reply.text)
        assert reply.status_code == 200
        assert [attributes["src"] for tag, attributes in page.elements if tag == "script"] == [
            "/console/static/console.js"
        ]
        assert not any(key == "style" or key.startswith("on") for _, attributes in page.elements for key in attributes)
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
        assert "Set-Cookie" not in reply.headers
        assert "secret" not in reply.text


def test_only_an_admin_sees_rows_even_after_an_admin_s_report_is_remembered(server):
    for path in ("/models/houses/report", "/console/models/houses"):
        assert "residuals" in Page(server.get(path, headers=ADMIN).text).plots
        reply = server.get(path, headers=READER)
        assert Page(reply.text).plots == ["coefficients"]
        assert "withheld" in Page(reply.text).ids
        assert reply.headers["Cache-Control"] == "no-store"
    assert server.get("/models/houses/report").status_code == 401


def test_a_worker_loads_no_drawing_or_table_library(server):
    assert server.get("/models/houses/report", headers=ADMIN).status_code == 200
    assert preview(server, "a,b\n1,2\n3,5\n").status_code == 200
    [worker] = server.workers()
    libraries = " ".join(mapped.path for mapped in worker.memory_maps())
    assert "numpy" in libraries
    assert not [name for name in ("matplotlib", "polars", "/scipy/") if name in libraries]


def test_a_remembered_report_loses_its_note_once_the_version_is_promoted(server):
    linserve.train(DATA / "houses.csv", target="price", name="later", store=server.store, promote="never")
    assert "stored but not live" in server.get("/models/later@1/report", headers=READER).text
    server.put("/models/later/aliases/live", json={"version": 1}, headers=ADMIN).raise_for_status()
    assert "stored but not live" not in server.get("/models/later@1/report", headers=READER).text


def test_a_missing_model_is_json_for_the_api_and_a_page_in_the_console(server):
    assert server.get("/models/hoses/report", headers=READER).json()["code"] == "unknown_model"
    reply = server.get("/console/models/hoses", headers=READER)
    assert reply.status_code == 404
    assert "Did you mean 'houses'?" in Page(reply.text).text
    assert server.get("/console/models/<b>/try", headers=READER).status_code == 422
    assert server.get("/console/static/absent.js").status_code == 404


def test_versions_stand_side_by_side(server):
    def text(query):
        return Page(server.get(f"/console/models/houses/versions{query}", headers=READER).text).text

    assert "Rows 17 17" in text("") == text("?compare=x&compare=99&skip=-1")
    assert "Rows 17 17" not in text("?compare=2")


def test_the_versions_page_opens_when_the_live_version_is_damaged(tmp_path):
    for _ in range(2):
        linserve.train(DATA / "houses.csv", target="price", name="broken", store=tmp_path)
    newest = max((tmp_path / "models" / "broken" / "versions").iterdir())
    content = bytearray(newest.read_bytes())
    content[content.index(b"coefficients")] ^= 1
    newest.write_bytes(content)
    # A server that was already running could have loaded the version while it was whole.
    with Server(tmp_path) as server:
        assert "Choose another version" in server.get("/console/models/broken/try").text
        assert "Roll back to version 1" in server.get("/console/models/broken/versions").text


def test_drift_says_what_it_lacks_and_then_what_has_shifted(server):
    def text():
        return Page(server.get("/console/models/houses@2/drift", headers=READER).text).text

    assert "Too few predictions" in text()
    server.post(
        "/predict", json={"model": "houses@2", "instances": [[9000, 3]] * 600}, headers=READER
    ).raise_for_status()
    assert eventually(lambda: "shifted" in text())


def test_the_preview_types_columns_and_keeps_going_past_a_bad_cell(server):
    rows = [f"{n},{'about 90' if n == 12 else n * 7 % 50},2024-01-{n:02},{'ab'[n % 2]}" for n in range(1, 29)]
    content = "\n".join(["id,area,sold,<b>kind", *rows])
    page = Page(preview(server, content, name="<i>.csv").text)
    assert "28 rows, 4 columns" in page.text
    assert "it looks like an identifier" in page.text
    assert "Here, a tick puts it in" in page.text
    assert "<i>.csv line 13" in page.text
    assert "2024-01-01 to 2024-01-28" in page.text
    assert not page.tags & {"b", "i"}
    names = [json.loads(attributes["data-column"]) for _, attributes in page.elements if "data-column" in attributes]
    assert names == ["id", "area", "sold", "<b>kind"]
    assert "line 13" not in preview(server, content, missing_values="about 90").text


def test_the_preview_refuses_what_training_would(server):
    assert preview(server, "a,b\n1,2\n", headers=READER).status_code == 403
    assert preview(server, "a,b\n" + "1,2\n" * 20_000).status_code == 413
    assert preview(server, "").status_code in (400, 422)
    assert (
        server.post(f"/console/uploads/{'0' * 32}/columns", json={"data": "houses.csv"}, headers=ADMIN).status_code
        == 404
    )
    assert not list(server.tmp.glob("*/uploads/*"))


def test_the_form_offers_each_option_exactly_where_training_accepts_it():
    controls = {field.name: applies for group in option_groups({}).values() for field, applies, _ in group}
    assert {*controls, *ELSEWHERE} == set(fields_of(Options))
    values = {"alpha": 1, "folds": 3, "l1_ratio": 0.5, "variance_ratio": 2, "confidence": 0.9, "epochs": 5, "seed": 1}
    assert [name for name, applies in controls.items() if not applies] == []
    assert "linear/exact" in controls["solver"]
    assert "deming/exact" not in controls["solver"]
    for algorithm in ("auto", *get_args(AlgorithmName)):
        for solver in ("exact", "gradient")[: 2 if f"{algorithm}/exact" in controls["solver"] else 1]:
            for name, value in values.items():
                try:
                    accepted = bool(parse_options({"algorithm": algorithm, "solver": solver, name: value}))
                except Invalid:
                    accepted = False
                assert (f"{algorithm}/{solver}" in controls[name]) == accepted, (algorithm, solver, name)


def test_a_previewed_file_is_kept_for_an_admin_until_it_is_forgotten(server):
    upload = secrets.token_hex(16)
    address, fields = f"/console/uploads/{upload}", {"name": (None, "kept"), "target": (None, "price")}
    assert preview(server, (DATA / "houses.csv").read_bytes(), upload=upload).status_code == 200
    assert server.post(f"{address}/train", files=fields, headers=READER).status_code == 403
    assert server.post(f"{address}/train", files=fields, headers=ADMIN).json()["rows"]["used"] == 17
    assert server.delete(address, headers=ADMIN).status_code == 204
    assert not list(server.tmp.glob(f"*/*/{upload}"))
    assert server.post(f"{address}/train", files=fields, headers=ADMIN).json()["code"] == "unknown_upload"
    assert server.delete("/console/uploads/not-an-id", headers=ADMIN).status_code == 422


@pytest.mark.slow
def test_under_a_wsgi_server_the_console_can_send_the_first_job(tmp_path):
    with Server(tmp_path, "flask") as server:
        table = {"data": ("houses.csv", (DATA / "houses.csv").read_bytes())}
        reply = server.post(f"/console/uploads/{'0' * 32}/train", files=table, data={"target": "price"})
        assert reply.status_code == 201, reply.text


@pytest.mark.parametrize(("ages", "left"), [([0, 1000], 1), ([0, 1, 2, 3, 4, 5], 4)])
def test_only_a_few_recent_uploads_are_kept(tmp_path, ages, left):
    for index, age in enumerate(ages):
        folder = tmp_path / "kept-uploads" / str(index)
        folder.mkdir(parents=True)
        os.utime(folder, (folder.stat().st_mtime - age,) * 2)
    kept_uploads.remove_old(tmp_path)
    assert sorted(int(folder.name) for folder in tmp_path.glob("*/*")) == list(range(left))


def test_a_held_back_version_shows_its_reason_and_no_command(server):
    for tab in TABS:
        text = Page(server.get(f"/console/models/houses@2{tab}", headers=READER).text).text
        assert "stored but not live: promote is 'never'." in text
        assert "linserve promote" not in text
    assert "promote is 'never'" in Page(server.get("/console/models/houses/versions", headers=READER).text).text


def test_a_change_that_expects_other_versions_is_refused(server):
    for promote in ("never", "never", "never"):
        linserve.train(DATA / "houses.csv", target="price", name="moved", store=server.store, promote=promote)

    def promote(**fields):
        return server.put("/models/moved/aliases/live", json=fields, headers=ADMIN).status_code

    def roll_back(**fields):
        return server.post("/models/moved/rollback", json=fields, headers=ADMIN).status_code

    assert [promote(version=1, from_version=expected) for expected in (2, 0, 0)] == [409, 200, 409]
    assert [promote(version=3, from_version=1), promote(version=2)] == [200, 200]
    assert [roll_back(from_version=2, to_version=target) for target in (1, 3, 3)] == [409, 200, 409]
    assert Store(server.store).state("moved").live == 3
