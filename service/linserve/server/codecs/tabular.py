"""Decoding a request whose body is a file, such as CSV or Parquet."""

import re

import msgspec

from linserve.errors import Malformed
from linserve.model import Model
from linserve.model.reading.rows import Read
from linserve.options import Reading, parse_fields
from linserve.server.codecs.call import Call, DecodedRequest
from linserve.server.codecs.columns import Column, plain_csv_column, table_column
from linserve.server.codecs.fast.csv_rows import plain_cells
from linserve.server.codecs.fields import merged_fields
from linserve.server.codecs.options import request_options, url_options
from linserve.server.models.cache import WouldBlock
from linserve.tables import Upload, inherited_reading, read_cells
from linserve.tables.read_options import UNSET, InheritedReading
from linserve.terms.names import fold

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


def decode_table(call: Call) -> DecodedRequest:
    call.before_parsing(len(call.body))
    in_url, label = url_options(call)
    options = request_options(in_url)
    given = merged_fields(Reading, (pair for pair in call.query if pair[0] in READING))
    reading = parse_fields(Reading, given) if given else UNSET

    upload = Upload(call.body, "Request body")
    # How the full reader read the table, if it took that one.
    inherited: InheritedReading | None = None

    def read(model: Model) -> Read:
        nonlocal inherited
        if not given and (cells := plain_cells(model, call.body)) is not None:
            return cells, ()
        if not call.may_block:
            # The full reader may first have to import polars.
            raise WouldBlock
        inherited = inherited_reading(model.card.options, reading)
        if inherited.separator is None and _is_comma_separated(model, call.body):
            inherited = msgspec.structs.replace(inherited, separator=",")
        return read_cells(upload, model.card.inputs, inherited, options.unknown)

    def column(_: Call, name: str, __: int | None) -> Column:
        return plain_csv_column(call.body, name) if inherited is None else table_column(upload, inherited, name)

    return DecodedRequest(options, read, version_label=label, column=column)


def _is_comma_separated(model: Model, body: bytes) -> bool:
    """Whether the first line, split at commas, names every input. Other separators in the cells are then just text.

    A lone column of numbers is left to be sniffed, since its commas may be decimal marks.
    """
    names = [fold(name.strip(' "\r')) for name in body.partition(b"\n")[0].decode("utf-8-sig", "replace").split(",")]
    return set(map(fold, model.reader.names)) <= set(names) and not (len(names) == 1 and model.reader.numeric)
