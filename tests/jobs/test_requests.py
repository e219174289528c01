"""Every form of body, and every refusal, through both ways in."""

import gzip
import io
import json
import re
import socket
import zlib

import pandas as pd
import pytest

from tests.jobs.support import BOTH_WAYS, COLUMNS, CSV, ESTIMATES, QUICK, ROWS, ended, outcome, shell, spooled, submit
from tests.support.server import Server, eventually

LIMIT = 2 << 20
PADDING = " " * (300 << 10)
TO_PRICE = "/train?target=price"


@pytest.fixture(scope="module", params=BOTH_WAYS)
def server(request, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store"), request.param, max_train_bytes=LIMIT, train_wait=60) as server:
        assert server.post("/train", json=QUICK | {"name": "base"}).status_code == 201
        yield server
        eventually(lambda: not spooled(server))
        assert "Traceback" not in server.log
        assert not server.events("work_crashed")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    frame = pd.DataFrame(ROWS)
    frame.to_excel(folder / "book.xlsx", index=False)
    frame[:5].to_csv(folder / "first.csv", index=False)
    frame[5:].to_csv(folder / "second.csv", index=False)
    frame.to_json(folder / "lines", orient="records", lines=True)
    (folder / "table.csv").write_text(CSV)
    (folder / "wide").write_bytes(CSV.encode("utf-16"))
    (folder / "packed").write_bytes(gzip.compress(CSV.encode()))
    (folder / "joined").write_bytes(gzip.compress(CSV[:50].encode()) + gzip.compress(CSV[50:].encode()))
    (folder / "deflated").write_bytes(zlib.compress(CSV.encode()))
    (folder / "rows").write_text(json.dumps(ROWS, indent=1))
    (folder / "columns").write_text(json.dumps(COLUMNS))
    (folder / "request").write_text(json.dumps({"data": ROWS}))
    (folder / "large").write_text(json.dumps({"data": COLUMNS}) + PADDING, encoding="utf-8-sig")
    return folder


def estimates(card):
    assert "coefficients" in card, card
    return pytest.approx([coefficient["estimate"] for coefficient in card["coefficients"]], abs=1e-7)


FORMS = [
    *(f"--data-binary @{name}" for name in ("table.csv", "book.xlsx", "wide", "packed", "rows", "columns", "lines")),
    "--data-binary @table.csv -H 'Content-Type: application/json'",
    "--data-binary @table.csv -H 'Transfer-Encoding: chunked'",
    "--data-binary @packed -H 'Content-Encoding: gzip'",
    "--data-binary @joined -H 'Content-Encoding: gzip'",
    "--data-binary @deflated -H 'Content-Encoding: deflate'",
    "--data-binary @large",
    "-d @request",
    "-d @rows",
    "-F data=@book.xlsx",
    "-F data=@first.csv -F data=@second.csv",
    "-F data=@table.csv -H 'Transfer-Encoding: chunked'",
]


@pytest.mark.parametrize("form", FORMS)
def test_curl_trains_and_evaluates_with_every_form(server, files, form):
    card = json.loads(shell(f"curl {form} '{server.url}{TO_PRICE}'", files))
    assert estimates(card) == ESTIMATES
    measured = json.loads(shell(f"curl {form} '{server.url}/evaluate?model=base'", files))
    assert (measured["model"], measured["rows"], measured["metrics"]["r2"]) == ("base", 12, pytest.approx(1))


def test_a_trained_model_is_located_counted_logged_and_served_at_once(server):
    before = server.metric("linserve_train_jobs_total", status="succeeded")
    reply = server.post("/train", json={"name": "line", "X": [[1], [2], [3]], "y": [3, 5, 7]})
    assert (reply.status_code, reply.headers["Location"]) == (201, "/models/line@1")
    assert server.post("/predict?model=line", json={"instances": [{"x1": 10}]}).json()["predictions"] == [
        pytest.approx(21)
    ]
    assert server.get(reply.headers["Location"]).json() == reply.json()
    assert server.metric("linserve_train_jobs_total", status="succeeded") == before + 1
    assert server.metric("linserve_train_duration_seconds_count", algorithm="linear") == before + 1
    assert server.events("job_ended")[-1].items() >= {"status": "succeeded", "model": "line", "version": 1}.items()
    measured = server.post("/evaluate", json={"model": "line@1", "X": [[1], [2]], "y": [4, 4]}).json()
    assert measured["metrics"]["rmse"] == pytest.approx(1)


def test_options_and_test_data_come_as_fields_files_or_json(server, files):
    form = "-F data=@table.csv -F test_data=@first.csv -F target=price -F features=area -F features=rooms -F alpha="
    by_form = json.loads(shell(f"curl {form} {server.url}/train", files))
    by_json = server.post("/train?features=area,rooms", json=QUICK | {"test_data": ROWS[:5], "alpha": None}).json()
    for card in (by_form, by_json):
        assert (estimates(card), card["rows"]["test"]) == (ESTIMATES, 5)
        assert "uploads" not in json.dumps(card)


def test_a_file_input_left_empty_in_a_browser_is_unset(server):
    reply = server.post(TO_PRICE, files={"data": ("a.csv", CSV), "test_data": ("", "")})
    assert estimates(reply.json()) == ESTIMATES


@pytest.mark.parametrize("name", ["data", "X"])
def test_a_file_of_columns_may_have_a_column_named_like_a_field(server, name):
    table = {name: COLUMNS["area"], "rooms": COLUMNS["rooms"], "price": COLUMNS["price"]}
    assert estimates(server.post(TO_PRICE, json=table).json()) == ESTIMATES


@pytest.mark.parametrize("route", [TO_PRICE, "/evaluate?model=base"])
@pytest.mark.parametrize("key", ["data", "test_data"])
def test_a_table_is_never_a_path_or_a_url(server, files, route, key):
    for place in (str(files / "table.csv"), f"{server.url}/metrics", "-"):
        bodies = [{"data": ROWS, key: place}, {"data": ROWS, key: [place]}, {"X": place, "y": place}]
        replies = [
            *(server.post(route, json=body) for body in bodies),
            server.post(route, data=json.dumps(bodies[0]) + PADDING),
            server.post(route, params={key: place}, data=CSV),
            server.post(route, data={key: place}, files={"data": CSV}),
        ]
        for reply in replies:
            assert reply.status_code == 422, reply.text
            assert re.search("opens no path or URL|no option 'test_data'", reply.text)


REFUSALS = {
    "empty": (TO_PRICE, {"data": b""}, 400, "empty_body"),
    "broken": ("/train", {"data": '{"data": [{"a": 1}'}, 400, "malformed_json"),
    "broken and large": ("/train", {"data": '{"data": [' + PADDING}, 400, "malformed_json"),
    "not an object": ("/train", {"json": "table.csv"}, 400, "malformed_json"),
    "nan": ("/train", {"data": '{"X": [[NaN]], "y": [1]}'}, 400, "malformed_json"),
    "bad bytes": ("/train", {"data": b'{"target": "\xff"}'}, 400, "malformed_json"),
    "deep": ("/train", {"data": '{"data":' + "[" * 100_000}, 400, "malformed_json"),
    "deep and large": ("/train", {"data": '{"data":' + "[" * 1_000_000}, 400, "malformed_json"),
    "no data": ("/train", {"json": {"target": "price"}}, 422, "missing_data"),
    "no target": ("/train", {"data": CSV}, 422, "missing_target"),
    "X alone": ("/train", {"json": {"X": [[1]]}}, 422, "invalid_data"),
    "data and X": ("/train", {"json": QUICK | {"X": [[1]], "y": [1]}}, 422, "invalid_data"),
    "store": ("/train", {"json": QUICK | {"store": "elsewhere"}}, 422, "unknown_option"),
    "cluster": (TO_PRICE + "&cluster=local", {"data": CSV}, 422, "unknown_option"),
    "misspelt list": (TO_PRICE, {"json": {"data": ROWS, "featurs": ["area"]}}, 422, "unknown_option"),
    "bad name": (TO_PRICE + "&name=../up", {"data": CSV}, 422, "invalid_option"),
    "nested option": ("/train", {"json": QUICK | {"features": [["area"]]}}, 422, "invalid_option"),
    "twice": (TO_PRICE + "&name=a", {"json": QUICK | {"name": "b"}}, 422, "invalid_option"),
    "inapplicable": (TO_PRICE + "&epochs=3", {"data": CSV}, 422, "inapplicable_option"),
    "stray file": (TO_PRICE, {"files": {"file": CSV}}, 422, "unknown_option"),
    "no boundary": (TO_PRICE, {"data": CSV, "headers": {"Content-Type": "multipart/form-data"}}, 400, "malformed_form"),
    "many parts": (TO_PRICE, {"files": [("data", "a")] * 600}, 413, "body_too_large"),
    "false gzip": (TO_PRICE, {"data": CSV, "headers": {"Content-Encoding": "gzip"}}, 400, "bad_encoding"),
    "brotli": (TO_PRICE, {"data": CSV, "headers": {"Content-Encoding": "br"}}, 400, "bad_encoding"),
    "short gzip": (
        TO_PRICE,
        {"data": gzip.compress(CSV.encode())[:-4], "headers": {"Content-Encoding": "gzip"}},
        400,
        "bad_encoding",
    ),
    "gzip bomb": (
        TO_PRICE,
        {"data": gzip.compress(bytes(LIMIT + 1)), "headers": {"Content-Encoding": "gzip"}},
        413,
        "body_too_large",
    ),
    "training option": ("/evaluate?model=base&target=price", {"data": CSV}, 422, "unknown_option"),
    "numeric model": ("/evaluate", {"json": {"model": 3, "data": ROWS}}, 422, "invalid_option"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_request_gets_its_own_error_and_stores_nothing(server, case):
    route, arguments, status, code = REFUSALS[case]
    before = server.get("/models").json()
    assert outcome(server.post(route, **arguments)) == (status, code)
    assert server.get("/models").json() == before


@pytest.mark.parametrize("depth", [3, 500, 900, 960, 975, 985, 2000])
def test_nesting_of_any_depth_is_the_callers_fault(server, depth):
    nest = "[" * depth + "1" + "]" * depth
    for body in ('{"data": [{"a": N, "price": 1}]}', '{"X": N, "y": N}', '[{"a": N, "price": 1}]'):
        assert server.post(TO_PRICE, data=body.replace("N", nest)).status_code in (400, 413, 422)


def test_a_flattened_csv_is_told_about_data_binary(server, files):
    assert "--data-binary" in json.loads(shell(f"curl -d @table.csv '{server.url}{TO_PRICE}'", files))["error"]


def test_a_body_past_the_limit_is_refused_whether_declared_or_chunked(server, tmp_path):
    (tmp_path / "big").write_bytes(b"1,2\n" * (LIMIT // 4 + 1))
    for form in ("--data-binary @big", "-F data=@big", "--data-binary @big -H 'Transfer-Encoding: chunked'"):
        assert json.loads(shell(f"curl {form} '{server.url}{TO_PRICE}'", tmp_path))["code"] == "body_too_large"


def test_a_failed_job_has_one_error_whether_awaited_or_followed(server):
    body = {"target": "price", "data": [*ROWS, {"area": "about ninety", "rooms": 1, "price": 5}]}
    reply = server.post("/train", json=body)
    assert (reply.status_code, reply.json()["row"], reply.json()["column"]) == (422, 12, "area")
    assert ended(server, submit(server, body))["error"] == reply.json()
    assert "ninety" in reply.text
    assert "ninety" not in server.log


@pytest.mark.parametrize("framing", ["Content-Length: 100000\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n{:x}\r\n"])
def test_a_cut_off_upload_never_trains(server, framing):
    with server.connect() as client:
        head = f"POST {TO_PRICE}&name=cut HTTP/1.1\r\nHost: localhost\r\n{framing.format(len(CSV))}"
        client.sendall(f"{head}{CSV}\r\n".encode())
        eventually(lambda: spooled(server))
        client.shutdown(socket.SHUT_WR)
        eventually(lambda: not spooled(server))
    assert server.get("/models/cut").status_code == 404


def test_evaluating_names_an_unknown_model_and_takes_reading_options(server):
    assert server.post("/evaluate?model=absent", data=CSV).status_code == 404
    reply = server.post("/evaluate", data={"model": "base", "missing_values": "57"}, files={"data": io.StringIO(CSV)})
    assert reply.json()["rows"] == 11


def test_serving_workers_load_no_table_or_fitting_library(server):
    mapped = " ".join(region.path for worker in server.workers() for region in worker.memory_maps())
    assert "/numpy/" in mapped
    assert not re.search("polars|/scipy/|sklearn", mapped)


def test_like_needs_no_other_option(server):
    assert server.post("/train", json=QUICK | {"name": "narrow", "features": "area"}).status_code == 201
    for reply in (
        server.post("/train?like=narrow", data=CSV),
        server.post("/train", json={"like": "narrow@1", "data": ROWS}),
    ):
        assert (reply.json()["name"], [column["name"] for column in reply.json()["inputs"]]) == ("narrow", ["area"])
    assert outcome(server.post("/train?like=absent", data=CSV)) == (404, "unknown_model")
