"""A request's body goes to local disk, whole and within the limit, before anything reads it."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import FormDataParser

from linserve.errors import LinserveError, Malformed, TooLarge, Unavailable
from linserve.server.http.bodies import SentBody
from linserve.server.http.compression import Stream, decompressed
from linserve.server.jobs.submission import Submission
from linserve.server.processes.run_folder import restore
from linserve.tables import Upload

CHUNK = 256 << 10
MAX_PARTS = 512
MAX_FIELD_BYTES = 128 << 10


class UploadFolder:
    """The folder of one request's files. A worker locks it while in use, so a dead worker's can be told apart."""

    def __init__(self, run_dir: Path, name: str) -> None:
        self.folder = spools_in(restore(run_dir)) / name
        self.handed_over = False

    def __enter__(self) -> "UploadFolder":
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


def receive(folder: Path, limit: int) -> Submission:
    """Write the current request's body, or each file of a multipart body, into `folder`."""
    fields = list(request.args.items(multi=True))
    body = _body(limit)
    with _disk():
        if request.mimetype == "multipart/form-data":
            return _receive_form(body, folder, fields)
        with (folder / "body").open("wb") as file:
            shutil.copyfileobj(body, file, CHUNK)
    return Submission(fields, body=folder / "body", media_type=request.mimetype)


def _receive_form(body: IO[bytes], folder: Path, fields: list[tuple[str, str]]) -> Submission:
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


def _body(limit: int) -> IO[bytes]:
    if (request.content_length or 0) > limit:
        raise _over(limit)
    plain = decompressed(_Limited(SentBody(), limit), request.content_encoding or "")
    return cast(IO[bytes], _Limited(plain, limit))


class _Limited:
    def __init__(self, stream: Stream, limit: int) -> None:
        self._stream = stream
        self._limit = limit
        self._count = 0

    def read(self, size: int, /) -> bytes:
        chunk = self._stream.read(size)
        self._count += len(chunk)
        if self._count > self._limit:
            raise _over(self._limit)
        return chunk


def _over(limit: int) -> TooLarge:
    return TooLarge(
        f"The body is larger than max_train_bytes ({limit:,} bytes). Raise that setting, or use the command line.",
        "body_too_large",
    )
