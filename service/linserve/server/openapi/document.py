"""An app's routes as an OpenAPI 3.1 document."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from flask import Flask

from linserve.options import NAME_PATTERN, fields_of
from linserve.options.declaration import Count
from linserve.server import access, protocols
from linserve.server.http.replies import JSON
from linserve.server.openapi.examples import CSV_REPLY, Request, Subject, requests_for
from linserve.server.openapi.operation import CSV, Content, Operation
from linserve.server.openapi.operations import SECTIONS
from linserve.server.openapi.shapes import Error
from linserve.server.settings import Settings
from linserve.version import __version__

Json = dict[str, Any]

VARIABLE = re.compile(r"<(\w+)>")
NAME = Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
VARIABLES = {
    "ref": (str, "A model: houses (its live version), houses@3 or houses@staging."),
    "name": (NAME, "A model's name."),
    "version": (Count, "A version's number."),
    "alias": (NAME, "An alias, such as live or staging."),
    "job_id": (str, "The id in a 202 reply from /train."),
}
INTRODUCTION = (
    "Train linear models and predict with them. The examples name this server's live models. Those that change "
    "anything touch only a model called demo, which the examples of POST /train make: run one of them first if the "
    "store is empty. Every error is JSON, with a sentence in `error` and a stable `code`."
)
TOKEN = (
    "A token of the tokens file, the admin token, or the read token for routes that change nothing. "
    "With neither that file nor an admin token, only a direct local caller may make changes."
)


def describe(app: Flask, settings: Settings, subjects: Sequence[Subject]) -> Json:
    """`subjects` are the models that the examples name."""
    schemas = _Schemas()
    views = {
        f"{method} {rule.rule}": app.view_functions[rule.endpoint]
        for rule in app.url_map.iter_rules()
        for method in rule.methods or ()
    }
    paths: dict[str, Json] = {}
    for section, operations in SECTIONS.items():
        for route, operation in operations.items():
            method, rule = route.split()
            level = _access_level(method, rule, views[route], settings)
            examples = requests_for(operation.examples, subjects)
            described = _operation(operation, rule, _denials(level, settings), examples, schemas)
            described |= _security(level, settings)
            heading = {"operationId": "_".join(re.findall(r"\w+", route.lower())), "tags": [section]}
            paths.setdefault(VARIABLE.sub(r"{\1}", rule), {})[method.lower()] = heading | described
    token = {"type": "http", "scheme": "bearer", "description": TOKEN}
    return {
        "openapi": "3.1.0",
        "info": {"title": "linserve", "version": __version__, "description": INTRODUCTION},
        "tags": [{"name": section} for section in SECTIONS],
        "paths": paths,
        "components": {"schemas": schemas.components, "securitySchemes": {"token": token}},
    }


class _Schemas:
    """JSON Schemas of types. Each struct that they mention is kept once, in `components`."""

    def __init__(self) -> None:
        self.components: Json = {}
        self._known: dict[Any, Json] = {}

    def of(self, shape: Any) -> Json:
        if repr(shape) not in self._known:
            (schema,), found = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
            self.components |= found
            self._known[repr(shape)] = schema
        return self._known[repr(shape)]


def _access_level(method: str, rule: str, view: Callable[..., Any], settings: Settings) -> str:
    # These apply the read rule themselves, so as to refuse in their own form.
    if rule in ("/docs", *protocols.PREDICTION_RULES):
        return "read"
    level = access.level_of(view, method)
    return "public" if level == "metrics" and level not in access.guarded_levels(settings) else level


def _security(level: str, settings: Settings) -> Json:
    if level == "public":
        return {}
    is_needed = {level, "read"} & access.guarded_levels(settings)
    # Where it is optional a token may still show more, such as the training rows in a report.
    return {"security": [{"token": []}, *([] if is_needed else [{}])]}


def _denials(level: str, settings: Settings) -> tuple[int, ...]:
    """The statuses with which access may be refused. Only a named token can be valid and yet not read."""
    if level == "public":
        return ()
    return (401, 403) if level in access.ADMIN_LEVELS or settings.tokens_file else (401,)


def _operation(
    operation: Operation, rule: str, denials: tuple[int, ...], examples: Mapping[str, Request], schemas: _Schemas
) -> Json:
    summary, _, details = operation.text.partition(". ")
    refusals = (*operation.refusals, *denials)
    replies = {**{status: {JSON: Error} for status in refusals}, **operation.replies}
    described = {
        "summary": summary.removesuffix("."),
        "description": details,
        "parameters": list(_parameters(operation, rule, examples, schemas)),
        "responses": {
            str(status): {"description": HTTPStatus(status).phrase, "content": _content(replies[status], {}, schemas)}
            for status in sorted(replies)
        },
    }
    if operation.body:
        is_required = not isinstance(None, operation.body[JSON])
        content = _content(operation.body, examples, schemas)
        described["requestBody"] = {"required": is_required, "content": content}
    return described


def _content(content: Content, examples: Mapping[str, Request], schemas: _Schemas) -> Json:
    described: Json = {media: {"schema": schemas.of(shape)} for media, shape in content.items()}
    for summary, example in examples.items():
        media = described[CSV if isinstance(example.body, str) else JSON]
        media.setdefault("examples", {})[summary] = {"value": example.body}
    if CSV in described and not examples:
        described[CSV]["example"] = CSV_REPLY
    return described


def _parameters(operation: Operation, rule: str, examples: Mapping[str, Request], schemas: _Schemas) -> Iterator[Json]:
    def parameter(name: str, place: str, schema: Json, text: str) -> Json:
        described = {"name": name, "in": place, "required": place == "path", "description": text, "schema": schema}
        # An example with no value leaves the parameter out. Examples of one name belong together.
        values = {key: {"value": e.parameters[name]} if name in e.parameters else {} for key, e in examples.items()}
        return described | ({"examples": values} if any(values.values()) else {})

    for name in VARIABLE.findall(rule):
        shape, text = VARIABLES[name]
        yield parameter(name, "path", schemas.of(shape), text)
    for field in (field for declaration in operation.query for field in fields_of(declaration).values()):
        if field.name != "test_data":
            # A default in the schema would be sent by the viewer, and could then contradict the body.
            text = f"{field.description} (default: {field.default_text})"
            yield parameter(field.name, "query", _as_text(schemas.of(field.annotation)), text)


def _as_text(schema: Json) -> Json:
    """A query has no null, and the parameter already has the description."""
    choices = [choice for choice in schema.get("anyOf", [schema]) if choice.get("type") != "null"]
    plain = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return {key: value for key, value in plain.items() if key != "description"}
