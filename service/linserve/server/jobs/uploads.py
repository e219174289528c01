"""A request's body goes to local disk, whole and within the limit, before anything reads it."""

import fcntl
import gzip
import io
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from werkzeug import Request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge
from werkzeug.formparser import FormDataParser
from werkzeug.wsgi import get_input_stream

from linserve.errors import LinserveError, Malformed, TooLarge, Unavailable, quoted
from linserve.server.bodies import cut_off
from linserve.server.jobs.submission import Submission
from linserve.tables import Upload

CHUNK = 256 << 10
MAX_PARTS = 512
MAX_FIELD_BYTES = 128 << 10


class Spool:
    """The folder of one request's files. A worker locks it while in use, so a dead worker's can be told apart."""

    def __init__(self, run_dir: Path, name: str) -> None:
        self.folder = spools_in(run_dir) / name
        self.handed_over = False

    def __enter__(self) -> "Spool":
        with _disk():
            self.folder.mkdir(parents=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        if not self.handed_over:
            discard(self.folder)
        os.close(self._lock)


def spools_in(run_dir: Path) -> Path:
    return run_dir / "uploads"


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def is_abandoned(folder: Path) -> bool:
    """Whether no worker holds this spool. One just made may not be locked yet."""
    with suppress(OSError), ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        if time.time() - folder.stat().st_mtime > 1:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def receive(request: Request, folder: Path, limit: int) -> Submission:
    """Write the body, or each file of a multipart body, into `folder`."""
    fields = list(request.args.items(multi=True))
    with _disk(), _body(request, limit) as body:
        if request.mimetype == "multipart/form-data":
            return _receive_form(request, body, folder, fields)
        with (folder / "body").open("wb") as file:
            shutil.copyfileobj(body, file, CHUNK)
    return Submission(fields, body=folder / "body", media_type=request.mimetype)


def _receive_form(request: Request, body: IO[bytes], folder: Path, fields: list[tuple[str, str]]) -> Submission:
    opened: list[IO[bytes]] = []
    with ExitStack() as stack:

        def open_part(*_: Any, **__: Any) -> IO[bytes]:
            opened.append(stack.enter_context((folder / f"part-{len(opened)}").open("w+b")))
            return opened[-1]

        parser = FormDataParser(open_part, MAX_FIELD_BYTES, silent=False, max_form_parts=MAX_PARTS)
        with _form_faults():
            _, form, files = parser.parse(body, request.mimetype, None, request.mimetype_params)
    parts = [(key, Upload(Path(file.stream.name), _label(file.filename, key))) for key, file in files.items(multi=True)]
    # A browser sends a file input that was left alone as an empty part with no file name.
    chosen = [(key, part) for key, part in parts if part.name != key or cast(Path, part.content).stat().st_size]
    return Submission(fields + list(form.items(multi=True)), files=chosen)


def _label(filename: str | None, key: str) -> str:
    """The file's name, fit to stand in a message."""
    return "".join(filter(str.isprintable, filename or ""))[-100:] or key


@contextmanager
def _form_faults() -> Iterator[None]:
    try:
        yield
    except LinserveError:
        raise
    except RequestEntityTooLarge:
        raise TooLarge(
            f"A form may have {MAX_PARTS} parts, and {MAX_FIELD_BYTES >> 10} KiB in a part that is not a file. "
            "Send the table as a file, as in curl -F data=@houses.csv.",
            "body_too_large",
        ) from None
    except ValueError:
        raise Malformed(
            "The multipart body is incomplete, or does not match the boundary in its Content-Type. "
            "Let the client set that header, as curl -F does.",
            "malformed_form",
        ) from None


@contextmanager
def _disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The server cannot write the upload to disk ({error.strerror}). Try later, or make room in its TMPDIR.",
            "spool_unavailable",
        ) from None


def _body(request: Request, limit: int) -> IO[bytes]:
    if (request.content_length or 0) > limit:
        raise _over(limit)
    sent = _Checked(get_input_stream(request.environ), limit, request.content_length)
    coding = (request.content_encoding or "identity").strip().lower()
    if coding == "identity":
        return cast(IO[bytes], sent)
    if coding in ("gzip", "x-gzip"):
        return cast(IO[bytes], _Checked(cast(IO[bytes], gzip.GzipFile(fileobj=sent, mode="rb")), limit))
    raise Malformed(f"Content-Encoding {quoted(coding)} is not supported here. Use gzip, or none.", "bad_encoding")


class _Checked(io.RawIOBase):
    """A stream that raises when it passes `limit`, ends before its `declared` length or breaks off."""

    def __init__(self, stream: IO[bytes], limit: int, declared: int | None = None) -> None:
        self._stream = stream
        self._limit = limit
        self._declared = declared or 0
        self._count = 0

    def read(self, size: int = CHUNK, /) -> bytes:
        try:
            chunk = self._stream.read(size)
        except (gzip.BadGzipFile, zlib.error):
            raise Malformed("The body is not the gzip data that Content-Encoding says it is.", "bad_encoding") from None
        except (OSError, EOFError, ClientDisconnected):
            raise cut_off() from None
        self._count += len(chunk)
        if self._count > self._limit:
            raise _over(self._limit)
        if size and not chunk and self._count < self._declared:
            raise cut_off()
        return chunk


def _over(limit: int) -> TooLarge:
    return TooLarge(
        f"The body is larger than max_train_bytes ({limit:,} bytes). Raise that setting, or use the command line.",
        "body_too_large",
    )
