"""The tokens file, and that a limit to some models holds on every route."""

import hashlib
import io
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linserve.errors import Invalid
from linserve.server import access
from linserve.server.app import create_app
from linserve.server.protocols import PREDICTION_RULES
from linserve.server.settings import Settings
from linserve.server.tokens import digest, parse_tokens
from linserve.store import Store
from tests.support.server import Server, eventually
from tests.support.traffic import ONE_ROW, constant, save_versions

# Its name is close enough to be suggested for a missing model that the token does cover.
OTHER, MISSING = "housing-secret", "houses-secret"
TABLE = {"X": [[1], [2], [3], [4]], "y": [3.1, 4.9, 7.2, 8.8]}
UPLOAD = "0" * 32
TENSOR = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [2]}]}


def entry(name, allow, models='"*"'):
    return f'[{name}]\ntoken = "{name}-0123456789abcdef"\nallow = ["{allow}"]\nmodels = [{models}]\n'


def bearer(name):
    return {"Authorization": f"Bearer {name}-0123456789abcdef"}


TOKENS = "".join(
    [
        entry("root", "admin"),
        entry("prometheus", "metrics"),
        *(entry(allow, allow, '"houses*"') for allow in ("admin", "predict", "feedback")),
    ]
)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    for name in ("houses", OTHER):
        save_versions(Store(folder / "store"), 2, name)
    (folder / "tokens.toml").write_text(TOKENS)
    app = create_app(Settings(store=str(folder / "store"), tokens_file=str(folder / "tokens.toml"), train_wait=55))
    eventually(lambda: app.test_client().get("/readyz").status_code == 200)
    yield app
    app.close()


def send(app, token, method, path, **arguments):
    headers = (bearer(token) if token else {}) | arguments.pop("headers", {})
    with app.test_client().open(path, method=method, headers=headers, **arguments) as reply:
        reply.get_data()
        return reply


def routes(app):
    for rule in app.url_map.iter_rules():
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"}):
            yield method, rule.rule, app.view_functions[rule.endpoint]


def names_a_model(rule):
    return bool(re.search("<(name|ref)>", rule)) and "/static/" not in rule


def path_of(rule, model):
    values = {"name": model, "ref": model, "version": "1", "alias": "live", "upload_id": UPLOAD, "need": "admin"}
    return re.sub(r"<(?:[^>]*:)?(\w+)>", lambda found: values.get(found[1], "x"), rule)


def upload(**fields):
    return {"data": {"data": (io.BytesIO(b"x,y\n1,2\n2,4\n3,7\n4,8\n"), "a.csv"), **fields}}


def trainings(model):
    return [{"json": TABLE | {"name": model}}, {"json": TABLE | {"name": "houses-new", "like": f"{model}@1"}}]


# For each route whose path names no model: every way in which a request can name one. A route that lets a limited
# token in must be here, with an empty list if there is no such way.
WAYS_TO_NAME = {
    "POST /predict": lambda model: [
        {"json": ONE_ROW | {"model": model}},
        {"json": ONE_ROW, "query_string": {"model": f"{model}@1"}},
        {"data": "area\n2\n", "content_type": "text/csv", "query_string": {"model": model}},
        {"json": {"model": model, "instances": [[2.5]] * 200_000}},
    ],
    "POST /invocations": lambda model: [{"json": ONE_ROW | {"params": {"model": model}}}],
    "POST /train": lambda model: [
        *trainings(model),
        {"json": TABLE | {"like": model}},
        {"json": TABLE | {"name": model, "append": True}},
        {"json": {"X": [[1.5]] * 50_000, "y": [2.5] * 50_000, "name": "houses-new", "like": model}},
    ],
    "POST /evaluate": lambda model: [{"json": TABLE | {"model": model}}],
    "POST /compare": lambda model: [{"json": {"a": "houses", "b": "houses"} | {side: model}} for side in "ab"],
    "POST /feedback": lambda model: [{"json": {"model": model, "ids": ["a"], "actuals": [1]}}],
    "GET /console/train": lambda model: [{"query_string": {"name": model}}],
    "POST /console/uploads/<upload_id>/columns": lambda model: [upload(like=model, name="houses")],
    "POST /console/uploads/<upload_id>/train": lambda model: [upload(name=model, target="y"), upload(like=model)],
    "POST /console/selection": lambda model: [{"json": {"target": "y", "columns": [], "like": model}}],
    **dict.fromkeys(
        [
            *("GET /", "GET /models", "GET /v1/models", "GET /v2/models", "POST /v2/repository/index", "GET /v2"),
            *("GET /jobs", "GET /jobs/<job_id>", "DELETE /jobs/<job_id>", "GET /openapi.json", "GET /docs"),
            *("GET /version", "GET /console/access/<any(read, admin):need>", "DELETE /console/uploads/<upload_id>"),
        ],
        lambda model: [],
    ),
}


def test_every_route_that_names_a_model_refuses_a_token_for_others(app):
    walked = [(method, rule) for method, rule, _ in routes(app) if names_a_model(rule)]
    assert len(walked) > 30
    for method, rule in walked:
        body = {"json": TENSOR if "/v2/" in rule else ONE_ROW} if rule in PREDICTION_RULES else {}
        other, absent = (send(app, "admin", method, path_of(rule, name), **body) for name in (OTHER, "nothing"))
        assert other.status_code == absent.status_code == 403, rule
        assert other.text.replace(OTHER, "nothing") == absent.text, rule
        missing = send(app, "admin", method, path_of(rule, MISSING), **body)
        assert missing.status_code in (404, 422), rule
        assert OTHER not in missing.text, rule


def test_every_other_route_is_closed_to_a_limited_token_or_keeps_to_its_models(app):
    for method, rule, view in routes(app):
        if names_a_model(rule):
            continue
        route = f"{method} {rule}"
        for accept in ("application/json", "text/html"):
            reply = send(app, "admin", method, path_of(rule, "x"), headers={"Accept": accept})
            assert OTHER not in reply.text, route
        if hasattr(view, "checks_models") or rule in PREDICTION_RULES:
            assert route in WAYS_TO_NAME, f"List the ways in which {route} can name a model."
        elif access.level_of(view, method) != "public":
            assert reply.status_code == 403, route
            assert rule == "/metrics", f"Make {route} keep to the caller's models, and mark it checks_models."


@pytest.mark.slow
@pytest.mark.parametrize("route", [route for route, ways in WAYS_TO_NAME.items() if ways("x")])
def test_a_request_cannot_name_another_model(app, route):
    method, rule = route.split()
    for arguments in WAYS_TO_NAME[route](OTHER):
        reply = send(app, "admin", method, path_of(rule, "x"), **arguments)
        assert reply.status_code == 403, reply.text
        assert "limited to" in reply.text
    if "train" not in rule or method == "GET":
        for arguments in WAYS_TO_NAME[route](MISSING):
            reply = send(app, "admin", method, path_of(rule, "x"), **arguments)
            assert reply.status_code == 404, reply.text
            assert OTHER not in reply.text


def test_lists_hold_the_tokens_own_models(app):
    for method, path in (("GET", "/models"), ("GET", "/v1/models"), ("POST", "/v2/repository/index"), ("GET", "/")):
        limited, whole = (send(app, t, method, path, headers={"Accept": "text/html"}).text for t in ("predict", "root"))
        assert ("houses" in limited, OTHER in limited, OTHER in whole) == (True, False, True), path


def test_a_new_route_is_closed_to_a_limited_token(tmp_path):
    (tmp_path / "tokens.toml").write_text(TOKENS)
    app = create_app(Settings(store=str(tmp_path), tokens_file=str(tmp_path / "tokens.toml"), default_model=OTHER))
    app.add_url_rule("/new", "new", lambda: "hello")
    assert [send(app, token, "GET", "/new").status_code for token in (None, "admin", "root")] == [401, 403, 200]
    assert send(app, "admin", "POST", "/predict", json=ONE_ROW).json["code"] == "model_not_allowed"
    app.close()


def test_each_permission_allows_its_own_routes(app):
    def statuses(method, path, **arguments):
        tokens = (None, "predict", "feedback", "admin", "prometheus", "root")
        return [send(app, token, method, path, **arguments).status_code for token in tokens]

    assert statuses("POST", "/predict", json=ONE_ROW | {"model": "houses"}) == [401, 200, 403, 200, 403, 200]
    assert statuses("GET", "/models/houses") == [401, 200, 403, 200, 403, 200]
    assert statuses("POST", "/feedback?model=houses") == [401, 403, 400, 400, 403, 400]
    assert statuses("PUT", "/models/houses/aliases/old", json={"version": 1}) == [401, 403, 403, 200, 403, 200]
    assert statuses("GET", "/metrics") == [401, 403, 403, 403, 200, 200]
    assert statuses("GET", "/readyz") == [200] * 6


def test_a_request_that_names_no_model_means_the_tokens_only_one(app):
    assert send(app, "predict", "POST", "/predict", json=ONE_ROW).json["model"] == "houses"


@pytest.mark.slow
def test_jobs_are_seen_within_the_limit_and_changes_are_logged_by_name(tmp_path):
    save_versions(Store(tmp_path), 2, OTHER)
    (path := tmp_path / "tokens.toml").write_text(TOKENS)
    with Server(tmp_path, tokens_file=path, admin_token="old-0123456789abcdef") as server:

        def job(token, **options):
            sent = server.post("/train", json=TABLE | options, headers=bearer(token) | {"Prefer": "respond-async"})
            place = sent.headers["Location"]
            eventually(lambda: server.get(place, headers=bearer(token)).json()["status"] in ("succeeded", "failed"))
            return place

        other, own, failed = job("root", name=OTHER), job("admin", name="houses"), job("admin", like=MISSING)
        listed = server.get("/jobs", headers=bearer("admin"))
        assert {each["name"] for each in listed.json()["jobs"]} == {"houses", MISSING}
        assert OTHER not in listed.text + server.get(failed, headers=bearer("admin")).text
        assert [server.get(place, headers=bearer("predict")).status_code for place in (other, own)] == [404, 200]
        assert server.delete(other, headers=bearer("admin")).status_code == 404

        outcome = {"ids": ["a"], "actuals": [1]}
        assert server.put("/models/houses/recording", json={}, headers=bearer("old")).ok
        assert server.post("/feedback", json=outcome, headers=bearer("feedback")).ok
        assert [event["token"] for event in server.events("job_ended")] == ["root", "admin", "admin"]
        assert server.events("recording_started")[0]["token"] == "admin_token"
        assert server.events("feedback_taken")[0]["token"] == "feedback"
        assert "0123456789abcdef" not in server.log


@pytest.mark.slow
def test_the_file_is_reread_and_a_broken_one_changes_nothing(tmp_path):
    Store(tmp_path / "store").save(constant(1))

    def mount(version, content):
        """As the kubelet does: a new folder, to which one link is then turned."""
        (tmp_path / version).mkdir()
        if content is not None:
            (tmp_path / version / "tokens.toml").write_text(content)
        (tmp_path / "next").symlink_to(version)
        (tmp_path / "next").replace(tmp_path / "..data")

    mount("1", entry("first", "predict"))
    (path := tmp_path / "tokens.toml").symlink_to("..data/tokens.toml")
    with Server(tmp_path / "store", tokens_file=path) as server:

        def statuses():
            callers = ({}, bearer("first"), bearer("second"))
            return [server.post("/predict", json=ONE_ROW, headers=headers).status_code for headers in callers]

        assert statuses() == [401, 200, 401]
        mount("2", entry("second", "predict"))
        eventually(lambda: statuses() == [401, 401, 200])
        for count, content in enumerate([entry("first", "predict").rpartition("models")[0], "[first", None], 1):
            mount(f"broken-{count}", content)
            eventually(lambda count=count: len(server.events("tokens_not_reloaded")) == count)
            assert statuses() == [401, 401, 200]
        # Its successor is forked from the master, which still has the first token.
        (worker,) = server.workers()
        worker.kill()
        eventually(lambda: len(server.events("tokens_not_reloaded")) == 4)
        assert statuses() == [401, 401, 200]
        mount("3", "")
        eventually(lambda: statuses() == [401, 401, 401])
        assert server.delete("/models/houses?force=true").status_code == 401


@pytest.mark.slow
def test_a_server_does_not_start_without_its_tokens_file(tmp_path):
    command = [sys.executable, "-m", "linserve", "serve", "--port", "0", "--tokens-file", "absent.toml"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert run.returncode
    assert "absent.toml: No such file" in run.stderr


def test_a_token_may_be_given_as_its_digest():
    text = (
        f'\ufeff[a]\r\nsha256 = "{hashlib.sha256(b"secret").hexdigest()}"\r\nallow = ["admin"]\r\nmodels = ["a-*", "b"]'
    )
    caller = parse_tokens(text.encode(), {})[digest("secret")]
    assert [caller.covers(name) for name in ("a-1", "b", "a", "bb", "ab", None)] == [True, True] + [False] * 4


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (entry("a", "read"), "Invalid enum value 'read'"),
        (entry("a", "admin").replace("models", "model"), "unknown field `model`"),
        (entry("a", "admin", ""), r"\$.models"),
        (entry("a", "admin", '"houses@3"'), r"\$.models"),
        (entry("a", "metrics", '"houses"'), "describe every model"),
        (entry("a", "admin").replace("a-0123", "a-"), "16 or more"),
        (entry("a", "admin").replace('"a-0123456789abcdef"', "a-0123456789abcdef"), "TOML at line 2"),
        (entry("a", "admin") + entry("a", "predict").replace("[a]", "[b]"), "same token as a"),
        (entry("admin_token", "admin"), "Entry 1"),
        ('0123456789abcdef = "a"', "Entry 1"),
        ('[a]\nallow = ["admin"]\nmodels = ["*"]', "either token or sha256"),
        (f'[a]\nsha256 = "{digest("").hex()}"\nallow = ["admin"]\nmodels = ["*"]', "empty text"),
    ],
)
def test_a_faulty_file_is_refused_without_quoting_a_token(content, fault):
    with pytest.raises(Invalid, match=fault) as refusal:
        parse_tokens(content.encode(), {})
    assert "89abcdef" not in str(refusal.value)


@given(st.integers(0, len(TOKENS)))
def test_a_file_that_is_cut_short_never_allows_more(length):
    whole = parse_tokens(TOKENS.encode(), {})
    try:
        part = parse_tokens(TOKENS[:length].encode(), {})
    except Invalid:
        return
    for key, caller in part.items():
        assert (caller.permissions, caller.covers(OTHER)) == (whole[key].permissions, whole[key].covers(OTHER))
