import csv
import re
import subprocess
import sys

import msgspec
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

import linserve
from linserve.model.evaluation import EvaluationResult
from linserve.options import Options, fields_of
from linserve.server.app import create_app
from linserve.server.openapi import shapes
from linserve.server.openapi.operations import SECTIONS
from linserve.server.settings import Settings
from tests.support.server import Server, eventually

# What pages load for themselves is no part of the API.
PAGE_FILES = re.compile(r"\w+ /(docs|console)/.*")
BROWSER = {"Accept": "text/html,*/*;q=0.8"}


@pytest.fixture(scope="module")
def document(server):
    return server.get("/openapi.json").json()


@pytest.fixture
def guarded(recipe_store):
    app = create_app(Settings(store=str(recipe_store), admin_token="admin", read_token="reader"))
    yield app
    app.close()


def operations(document):
    return [(method, path, operation) for path, item in document["paths"].items() for method, operation in item.items()]


def check(document, schema, value):
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def check_reply(document, operation, reply):
    media = reply.headers["Content-Type"].partition(";")[0]
    schema = operation["responses"][str(reply.status_code)]["content"][media]["schema"]
    check(document, schema, reply.json() if media == "application/json" else reply.text)


def examples(document, path, operation):
    """The address and the arguments of each example, read from the document as a client would."""
    content, parameters = operation.get("requestBody", {}).get("content", {}), operation["parameters"]
    bodies = {name: (media, e["value"]) for media in content for name, e in content[media].get("examples", {}).items()}
    for name in bodies or dict.fromkeys(name for p in parameters for name in p.get("examples", ())) or [None]:
        values = {p["name"]: e["value"] for p in parameters if (e := p.get("examples", {}).get(name))}
        arguments = {"params": {key: value for key, value in values.items() if f"{{{key}}}" not in path}}
        if name in bodies:
            media, body = bodies[name]
            check(document, content[media]["schema"], body)
            arguments |= {"headers": {"Content-Type": media}, "data" if isinstance(body, str) else "json": body}
        yield path.format_map(values), arguments


@pytest.mark.slow
def test_it_is_valid_openapi(document):
    assert document["openapi"] == "3.1.0"
    validate(document)


def test_the_example_of_evaluate_has_a_target_in_its_own_units(tmp_path):
    linserve.train({"x": [1, 2, 3, 4], "y": [0.01, 0.03, 0.02, 0.05]}, target="y", algorithm="gamma", store=tmp_path)
    app = create_app(Settings(store=str(tmp_path)))
    client = app.test_client()
    content = client.get("/openapi.json").json["paths"]["/evaluate"]["post"]["requestBody"]["content"]
    body = content["application/json"]["examples"]["Rows"]["value"]
    reply = client.post("/evaluate", json=body)
    app.close()
    assert 0.01 < body["data"][0]["y"] < 0.05
    assert reply.status_code == 200


def test_it_has_exactly_the_apps_routes(guarded):
    rules = guarded.url_map.iter_rules()
    routes = {f"{method} {rule.rule}" for rule in rules for method in rule.methods - {"HEAD", "OPTIONS"}}
    described = {route for section in SECTIONS.values() for route in section}
    assert described == {route for route in routes if not PAGE_FILES.fullmatch(route)}


def test_it_has_every_training_option_and_its_limits(document):
    properties = document["components"]["schemas"]["TrainRequest"]["properties"]
    assert set(properties) == {*fields_of(Options), "data", "X", "y"}
    query = {parameter["name"]: parameter for parameter in document["paths"]["/train"]["post"]["parameters"]}
    assert query["folds"]["schema"] == {"type": "integer", "minimum": 2, "maximum": 20}
    assert shapes.Evaluation.__struct_fields__ == EvaluationResult.__struct_fields__


@pytest.mark.slow
def test_every_example_runs_and_its_reply_fits_the_schema(server, document):
    ran = 0
    for method, path, operation in sorted(operations(document), key=lambda each: each[0] == "delete"):
        for address, arguments in examples(document, path, operation) if "{job_id}" not in path else ():
            reply = server.request(method, address, **arguments)
            assert reply.ok, (method, address, reply.text)
            check_reply(document, operation, reply)
            ran += 1
    assert ran > len(operations(document))
    assert server.get("/v1/models").json()["models"] == ["churn", "houses", "houses-area"]


OWN_TABLE = {
    'size, "net"': [1.234, 1.301, 1.172, 1.255, 1.21, 1.234] * 2,
    "sold": [f"{day}/02/2024" for day in range(13, 25)],
    "città": ["a;b", "c"] * 6,
    "due": [f"2024-03-{day}" for day in (11, 14, 12, 19, 17, 16, 21, 18, 25, 22, 29, 23)],
    "late": [True, False, False] * 4,
}
OWN_MODELS = {
    "dates": {"target": "due", "decimal": ",", "date_format": "%d/%m/%Y"},
    "classes": {"target": "late", "features": ["città"]},
    "shares": {"target": "late", "features": ['size, "net"'], "algorithm": "ridge", "alpha": 1, "decimal": ","},
}


@pytest.mark.slow
def test_the_examples_follow_the_store_and_run_on_its_own_models(tmp_path):
    store = linserve.Store(tmp_path / "store")
    store.save(linserve.train(X=[[1], [2]], y=[3, 5]), "a-draft", "never")
    with Server(tmp_path / "store") as server:
        for name, options in OWN_MODELS.items():
            table = (
                OWN_TABLE if name != "dates" else OWN_TABLE | {"due": [f"{d[8:]}/03/2024" for d in OWN_TABLE["due"]]}
            )
            assert server.post("/train", json={"name": name, "data": table} | options).status_code == 201
            document, answers = server.get("/openapi.json").json(), []
            for method, path, operation in operations(document):
                if method == "get" or "403" not in operation["responses"] or path == "/evaluate":
                    for address, arguments in examples(document, path, operation) if "{job_id}" not in path else ():
                        reply = server.request(method, address, **arguments)
                        assert reply.ok, (method, address, arguments, reply.text)
                        answers += [reply.json()] if path in ("/predict", "/invocations") else []
            # As CSV too, the row is read as the same values.
            assert {answer["model"] for answer in answers} == {name}
            assert len({answer["predictions"][0] for answer in answers}) == 1
            server.delete(f"/models/{name}?force=true")


@pytest.mark.slow
def test_on_an_empty_store_the_examples_name_the_model_that_the_first_training_example_makes(tmp_path):
    with Server(tmp_path) as server:
        document = server.get("/openapi.json").json()
        training = next(examples(document, "/train", document["paths"]["/train"]["post"]))
        for address, arguments in (training, *examples(document, "/predict", document["paths"]["/predict"]["post"])):
            assert server.post(address, **arguments).ok


def test_every_csv_body_has_an_example_with_a_header_and_rows(document):
    parts = [p for *_, each in operations(document) for p in (each.get("requestBody"), *each["responses"].values())]
    bodies = [part["content"]["text/csv"] for part in parts if part and "text/csv" in part.get("content", ())]
    assert len(bodies) >= 5
    for body in bodies:
        header, *rows = csv.reader((body.get("example") or body["examples"]["CSV"]["value"]).splitlines())
        assert {len(row) for row in rows} == {len(header)}


@pytest.mark.parametrize(("target", "ending"), [("y", "succeeded"), ("absent", "failed")])
def test_a_job_fits_the_schema_however_it_ends(server, document, target, ending):
    body = {"name": "job", "target": target, "data": {"x": [1, 2, 4], "y": [3, 5, 8]}}
    accepted = server.post("/train", json=body, headers={"Prefer": "respond-async"})
    check_reply(document, document["paths"]["/train"]["post"], accepted)
    eventually(lambda: server.get(accepted.headers["Location"]).json()["status"] == ending)
    for method, operation in document["paths"]["/jobs/{job_id}"].items():
        check_reply(document, operation, server.request(method, accepted.headers["Location"]))
    server.delete("/models/job?force=true")


def test_it_says_truly_which_routes_need_which_token(guarded):
    client, reader = guarded.test_client(), {"Authorization": "Bearer reader"}
    for method, path, operation in operations(client.get("/openapi.json", headers=reader).json):
        address = re.sub(r"{\w+}", "1", path)
        needs_token = client.open(address, method=method).status_code == 401
        assert operation.get("security") == ([{"token": []}] if needs_token else None), (method, path)
        if method != "get" and path != "/evaluate":
            needs_admin = client.open(address, method=method, headers=reader).status_code == 403
            assert needs_admin == ("403" in operation["responses"]), (method, path)


def test_a_browser_without_the_token_gets_only_the_empty_page(guarded):
    client = guarded.test_client()
    assert msgspec.convert(client.get("/docs").json, shapes.Error).code == "unauthorized"
    page = client.get("/docs", headers=BROWSER)
    assert (page.status_code, page.mimetype) == (401, "text/html")
    assert client.get("/openapi.json", headers=BROWSER).status_code == 401


def test_the_page_loads_only_its_own_files(server):
    page = server.get("/docs", headers=BROWSER)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    for address in set(re.findall(r'(?:src|href)="([^"]+)"', page.text)) - {"data:,"}:
        assert server.get(f"/{address}").status_code == 200
    assert [server.get(f"/docs/{name}").status_code for name in ("VERSION", "..%2F__init__.py")] == [404, 404]


@pytest.mark.slow
def test_it_is_built_on_first_use_and_loads_no_fitting_library(tmp_path):
    script = f"""
import sys
from linserve.server.app import create_app
from linserve.server.settings import Settings
client = create_app(Settings(store={str(tmp_path)!r})).test_client()
assert not {{"linserve.server.openapi.document", "flask_swagger_ui"}} & set(sys.modules)
assert client.get("/openapi.json").status_code == 200
assert not {{"scipy", "sklearn", "polars"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
