"""Bytes become text."""

import codecs
import io
import re
from dataclasses import dataclass

from linserve.errors import Invalid, Malformed, quoted
from linserve.tables import limits
from linserve.tables.sources.content import Content
from linserve.terms.notes import Note

# What spreadsheets save in, besides UTF-8.
ENCODINGS = (
    "cp1252",
    "cp1250",
    "cp1251",
    "gb18030",
    "big5",
    "cp932",
    "cp949",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
)
# A table may have only one accented word, and then the commonest encoding is the best bet.
HEAD_START = {"cp1252": 0.015}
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
        return Text(content, _detected(head, content.label))
    sample = _lines_beyond_ascii(content)
    sound = sample.decode(errors="ignore")
    # UTF-8 with a few damaged bytes is still UTF-8, and is refused at their line.
    if len(sample) - len(sound.encode()) <= (len(sound.encode()) - len(sound)) / 3:
        return Text(content, "utf-8")
    found = _detected(sample, content.label)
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


def _detected(sample: bytes, label: str) -> str:
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=ENCODINGS)
    scores = {codecs.lookup(guess["encoding"]).name: guess["confidence"] for guess in guesses if guess["encoding"]}
    if not scores:
        message = f"{label} is not text in a known encoding, nor xlsx or Parquet. If it is text, set encoding."
        raise Malformed(message, "unknown_format")
    return max(scores, key=lambda name: scores[name] + HEAD_START.get(name, 0))
