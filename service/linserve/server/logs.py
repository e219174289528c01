"""The server's log: one event a line, as JSON unless it goes to a terminal.

Fields hold names, numbers and codes. The text of a request's error or of an exception may quote a caller's values,
so it is never logged. Logging never waits for a reader: see `log_writer`.
"""

import json
import logging
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any, TextIO

from linserve.server.log_writer import NonBlockingHandler

STDERR_FD = 2

logger = logging.getLogger("linserve")


def event(name: str, /, level: int = logging.INFO, **fields: Any) -> None:
    """Log that `name` happened. Fields that are None are left out."""
    logger.log(level, name, extra={"fields": {key: value for key, value in fields.items() if value is not None}})


def crash_fields(error: BaseException) -> dict[str, Any]:
    """What kind of exception it was and where it arose, without its message."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"exception": type(error).__name__, "stack": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}


class EventFormatter(logging.Formatter):
    """Formats linserve's events, and the plain messages of gunicorn and uvicorn."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        level = record.levelname.lower()
        fields = getattr(record, "fields", None)
        name, fields = ("server", {"message": record.getMessage()}) if fields is None else (record.msg, fields)
        if record.exc_info and record.exc_info[1]:
            fields |= crash_fields(record.exc_info[1])
        if self.as_json:
            return json.dumps({"time": time, "level": level, "event": name, "pid": record.process} | fields)
        return " ".join([time, f"{level:7}", name, *(f"{key}={json.dumps(value)}" for key, value in fields.items())])


def handler() -> logging.Handler:
    """This process's one writer to standard error."""
    return _handler_for(sys.stderr)


@cache
def _handler_for(stream: TextIO) -> logging.Handler:
    # A file has no reader to wait for, and what is written straight to it survives a kill.
    is_file = stream.seekable() and not stream.isatty()
    writer = logging.StreamHandler(stream) if is_file else NonBlockingHandler(STDERR_FD)
    writer.setFormatter(EventFormatter(as_json=not stream.isatty()))
    return writer


def count_drops(count: Callable[[int], None]) -> None:
    """Have `count` called with the number of lines, whenever this process drops some."""
    if isinstance(writer := handler(), NonBlockingHandler):
        writer.on_drop = count


def configure() -> None:
    """Send this process's events and warnings to standard error."""
    logging.captureWarnings(True)
    for log in (logger, logging.getLogger("py.warnings")):
        log.handlers = [handler()]
        log.setLevel(logging.INFO)
        log.propagate = False
