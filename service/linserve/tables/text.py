"""Bytes become text."""

import codecs
import io
import re
from dataclasses import dataclass

from linserve.errors import Invalid, Malformed, quoted
from linserve.features.notes import Note
from linserve.tables import limits
from linserve.tables.content import Content

# What spreadsheets save in. Where the bytes fit several equally, the earlier wins.
LEGACY = ("cp1252", "gb18030", "cp932", "cp949", "big5", "cp1251", "cp1250")
WIDE = ("utf_16", "utf_32", "utf_16_le", "utf_16_be")
SAMPLE_BYTES = 2**16


@dataclass(frozen=True)
class Text:
    content: Content
    encoding: str
    notes: tuple[Note, ...] = ()

    def open(self) -> io.TextIOWrapper:
        """Lines end in \\n. A byte that does not decode becomes a lone surrogate, which `utf8` refuses."""
        errors = "replace" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.content.open(), encoding, errors)

    def utf8(self, text: str, first_line: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = first_line + text.count("\n", 0, error.start)
            message = (
                f"{self.content.label} line {line} is not {self.encoding} text. "
                "Set encoding to the file's own, such as cp1252, or save it as UTF-8."
            )
            raise Malformed(message, "wrong_encoding", line=line) from None


def text_of(content: Content, encoding: str | None) -> Text:
    if encoding is not None:
        return _declared(content, encoding)
    head = content.head(SAMPLE_BYTES)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head.count(0) > len(head) / 4:
        return Text(content, _detected(head, WIDE, content.label))
    sample = _lines_beyond_ascii(content)
    if "\ufffd" not in sample.replace("\ufffd".encode(), b"").decode(errors="replace"):
        return Text(content, "utf-8")
    found = _detected(sample, LEGACY, content.label)
    message = f"{content.label} is not UTF-8, and was read as {found}. If its text looks wrong, set encoding."
    return Text(content, found, (Note("encoding_guessed", message),))


def _declared(content: Content, encoding: str) -> Text:
    try:
        text = Text(content, codecs.lookup(encoding).name)
        "a\n".encode(encoding)
        with text.open() as stream:
            stream.readline(SAMPLE_BYTES)
    except (LookupError, ValueError):
        message = f"{content.label} cannot be read with encoding {quoted(encoding)}. Try utf-8, cp1252 or gbk."
        raise Invalid(message, "invalid_option") from None
    return text


def _lines_beyond_ascii(content: Content) -> bytes:
    """The first lines that can tell encodings apart, however late in the file they come."""
    with content.open() as stream:
        while piece := stream.read(limits.MIB) + stream.readline(limits.MAX_LINE_BYTES):
            if not piece.isascii():
                sample = b"\n".join(line for line in piece.splitlines() if not line.isascii())
                end = re.compile(rb"[\0-/]|$").search(sample, SAMPLE_BYTES)
                return sample[: end.start()] if end else sample
    return b""


def _detected(sample: bytes, candidates: tuple[str, ...], label: str) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(candidates), threshold=1.0, preemptive_behaviour=False)
    if (best := matches.best()) is None:
        message = f"{label} is not text in a known encoding, nor xlsx or Parquet. If it is text, set encoding."
        raise Malformed(message, "unknown_format")
    return codecs.lookup(best.encoding).name
