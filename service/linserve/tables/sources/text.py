"""Bytes become text."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from linserve.caching import cached_property
from linserve.errors import Invalid, Malformed, quoted
from linserve.tables import limits
from linserve.tables.sources.content import Content
from linserve.terms.notes import Note

# What spreadsheets save in, besides UTF-8. The first kind writes ASCII as ASCII does.
CODE_PAGES = ("cp1252", "cp1250", "cp1251", "gb18030", "big5", "cp932", "cp949")
WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A table may have only one accented word, and then the commonest encoding is the best bet.
HEAD_START = {"cp1252": 0.015}
SAMPLE_BYTES = 2**16
SURROGATE = re.compile("[\ud800-\udfff]")


class Text:
    """A text file. Unless its encoding is given, that is worked out from its first lines that are not ASCII.

    Those may come at any point, so `utf8_pieces` looks for them as it goes, and the file is not read an extra time.
    """

    def __init__(self, content: Content, encoding: str | None = None) -> None:
        self.content, self._given = content, encoding
        self._ascii_bytes = 0

    @cached_property
    def encoding(self) -> str:
        if self._given:
            return self._given
        sample = _lines_beyond_ascii(self.content, self._ascii_bytes)
        return "utf-8" if _is_utf8(sample) else _detected(sample, self.content.label, CODE_PAGES)

    @property
    def notes(self) -> tuple[Note, ...]:
        if self._given or self.encoding == "utf-8":
            return ()
        message = f"{self.content.label} is not UTF-8, and was read as {self.encoding}."
        return (Note("encoding_guessed", f"{message} If its text looks wrong, set encoding."),)

    def open(self) -> io.TextIOWrapper:
        """The file as text, whose lines end in \\n."""
        return io.TextIOWrapper(self.content.open(), *self._codec())

    def utf8_pieces(self, size: int) -> Iterator[bytes]:
        """The file as UTF-8, `size` of its bytes at a time."""
        with self.content.open() as stream:
            while (data := stream.read(size)) and not self._given and data.isascii():
                self._ascii_bytes = max(self._ascii_bytes, stream.tell())
                yield data
            encoding, errors = self._codec()
            pieces = chain([data], iter(partial(stream.read, size), b""))
            yield from map(self.utf8, codecs.iterdecode(pieces, encoding, errors))

    def utf8(self, text: str) -> bytes:
        """Some of the file's text as UTF-8. If a byte in it did not decode, the file is refused with that line."""
        try:
            return text.encode()
        except UnicodeEncodeError:
            line = self._first_undecoded_line()
            message = (
                f"{self.content.label} line {line} is not {self.encoding} text. "
                "Set encoding to the file's own, such as cp1252, or save it as UTF-8."
            )
            raise Malformed(message, "wrong_encoding", line=line) from None

    def _codec(self) -> tuple[str, str]:
        """Python's encoding and error handler. A byte that does not decode becomes a lone surrogate."""
        errors = "replace" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        return "utf-8-sig" if self.encoding == "utf-8" else self.encoding, errors

    def _first_undecoded_line(self) -> int:
        line = 1
        with self.open() as stream:
            while (piece := stream.read(limits.MIB)) and not SURROGATE.search(piece):
                line += piece.count("\n")
        return line + SURROGATE.split(piece, 1)[0].count("\n")


def text_of(content: Content, encoding: str | None) -> Text:
    if encoding is not None:
        return _declared(content, encoding)
    head = content.head(SAMPLE_BYTES)
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head.count(0) > len(head) / 4
    # Chinese in UTF-16 has few zero bytes, but its line breaks and separators have some.
    if is_wide or (0 in head and not _is_utf8(head)):
        found = _detected(head, content.label, (*CODE_PAGES, *WIDE_ENCODINGS))
        return Text(content, found if is_wide or found in WIDE_ENCODINGS else None)
    return Text(content)


def _is_utf8(sample: bytes) -> bool:
    """UTF-8 with a few damaged bytes is still UTF-8, and is refused at their line."""
    sound = sample.decode(errors="ignore")
    return len(sample) - len(sound.encode()) <= (len(sound.encode()) - len(sound)) / 3


def _declared(content: Content, encoding: str) -> Text:
    try:
        text = Text(content, codecs.lookup(encoding).name)
        "a\n".encode(encoding)
        with text.open() as stream:
            stream.readline(SAMPLE_BYTES)
    except (LookupError, ValueError):
        message = f"{content.label} cannot be read with encoding {quoted(encoding)}. Try utf-8, cp1252 or gbk."
        raise Invalid(message, "invalid_option", option="encoding") from None
    return text


def _lines_beyond_ascii(content: Content, start: int) -> bytes:
    """The first lines that can tell encodings apart. The file is known to be ASCII up to `start`."""
    with content.open() as stream:
        stream.seek(start)
        while (piece := stream.read(limits.MIB)) and piece.isascii():
            start += len(piece)
        if not piece:
            return b""
        # The first such line may have begun in the piece before.
        stream.seek(max(0, start - SAMPLE_BYTES))
        lines = (stream.read(2 * limits.MIB) + stream.readline(limits.MAX_LINE_BYTES)).splitlines()
    sample = b"\n".join(line for line in lines if not line.isascii())
    end = re.compile(rb"[\0-/]|$").search(sample, SAMPLE_BYTES)
    return sample[: end.start()] if end else sample


def _detected(sample: bytes, label: str, candidates: Sequence[str]) -> str:
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=candidates)
    scores = {codecs.lookup(guess["encoding"]).name: guess["confidence"] for guess in guesses if guess["encoding"]}
    if not scores:
        message = f"{label} is not text in a known encoding, nor xlsx or Parquet. If it is text, set encoding."
        raise Malformed(message, "unknown_format")
    return max(scores, key=lambda name: scores[name] + HEAD_START.get(name, 0))
