"""POST /predict."""

import math

from linserve.server.codecs.replies import csv_reply, encode, prefers_csv, reply_of, score
from linserve.server.codecs.requests import OPTIONS, check_keys
from linserve.server.codecs.rows import Dialect, plain_rows, read_json
from linserve.server.codecs.tabular import READING, is_table, read_table
from linserve.server.protocols.call import Call, FindModel, Reply

# Only null means missing here, so NaN is refused as Infinity is, even where the model imputes.
NATIVE = Dialect({"instances": plain_rows}, constant=lambda _: math.inf)


def predict(call: Call, find: FindModel) -> Reply:
    query = call.query
    if is_table(call):
        check_keys(query, OPTIONS + READING)
        rows = read_table(call, find)
    elif query:
        check_keys(query, OPTIONS)
        rows = read_json(NATIVE, call, tuple(query.items()), find)
    else:
        rows = read_json(NATIVE, call, (), find)
    answer = score(rows.model, rows.cells, rows.wishes.asks, call.may_block)
    accept = call.headers.get("accept", "")
    if "csv" in accept and prefers_csv(accept):
        return csv_reply(rows.model, rows.cells, answer, rows.warnings)
    return Reply(encode(reply_of(rows.model, answer, rows.warnings)), rows.cells, answer.scores)
