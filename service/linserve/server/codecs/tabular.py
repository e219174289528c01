"""Reading a request whose body is a file, such as CSV or Parquet."""

import re
from collections.abc import Mapping

from linserve.errors import Malformed
from linserve.options import Reading, parse_fields
from linserve.server.codecs.fast.csv_rows import plain_cells
from linserve.server.codecs.requests import known_options, wishes_of
from linserve.server.codecs.rows import Rows
from linserve.server.models.cache import WouldBlock
from linserve.server.protocols.call import Call, FindModel
from linserve.tables import Upload, carried_reading, read_cells

READING = Reading.__struct_fields__
JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


def is_table(call: Call) -> bool:
    """The Content-Type decides when it names a format. curl's default does not, so then the body does."""
    kind = call.headers.get("content-type", "")
    if kind == "application/json":
        return False
    kind = kind.lower()
    if kind.startswith("multipart/"):
        raise Malformed(
            "Predicting takes no form. Send the file as the body: --data-binary, not -F.", "invalid_request"
        )
    if "csv" in kind or "parquet" in kind:
        return True
    return "json" not in kind and not JSON_START.match(call.body) and b"\n" in call.body.rstrip()


def read_table(call: Call, find: FindModel) -> Rows:
    call.before_parsing(len(call.body))
    wishes = wishes_of(known_options(call.query))
    reading = _reading(call.query)
    model = find(wishes.model)
    if reading is None and (cells := plain_cells(model, call.body)) is not None:
        return Rows(model, cells, wishes)
    if not call.may_block:
        # The full reader may first have to import polars.
        raise WouldBlock
    upload = Upload(call.body, "Request body")
    cells, warnings = read_cells(
        upload, model.card.inputs, carried_reading(model.card.options, reading or Reading()), wishes.unknown
    )
    return Rows(model, cells, wishes, warnings=warnings)


def _reading(query: Mapping[str, str]) -> Reading | None:
    given = {name: query[name] for name in READING if name in query}
    return parse_fields(Reading, given) if given else None
