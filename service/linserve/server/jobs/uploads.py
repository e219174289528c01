"""A request's body goes to local disk, whole and within the limit, before anything reads it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import FormDataParser

from linserve.errors import LinserveError, Malformed, TooLarge
from linserve.server.context import current
from linserve.server.http.bodies import SentBody
from linserve.server.http.compression import Stream, decompressed
from linserve.server.jobs.records import new_id
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.upload_folders import UploadFolder, disk_faults
from linserve.tables import Upload

CHUNK = 256 << 10
MAX_PARTS = 512
MAX_FIELD_BYTES = 128 << 10


def receive(folder: Path, limit: int) -> Submission:
    """Write the current request's body, or each file of a multipart body, into `folder`."""
    fields = list(request.args.items(multi=True))
    body = _body(limit)
    with disk_faults():
        if request.mimetype == "multipart/form-data":
            return _receive_form(body, folder, fields)
        with (folder / "body").open("wb") as file:
            shutil.copyfileobj(body, file, CHUNK)
    return Submission(fields, body=folder / "body", media_type=request.mimetype)


@contextmanager
def received(receiver: Callable[[Path, int], Submission] = receive) -> Iterator[Submission]:
    """The current request's tables, on disk for as long as a side process works on them. It holds a thread."""
    service = current()
    with service.threads.reserved(evaluating=True), UploadFolder(service.run_dir, new_id()) as upload:
        yield receiver(upload.folder, service.settings.max_train_bytes)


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
