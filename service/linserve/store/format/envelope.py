"""The wrapping of every stored object: a line `linserve FORMAT LENGTH CHECKSUM`, then that much JSON.

Later formats must keep this wrapping. The checksum covers the format number, which is how a release tells
an object that is too new for it from one that is damaged. Each object has the oldest format that can express it,
so that replicas of an older release go on serving all that they understand.
"""

import json
import re
from typing import Any

import xxhash

from linserve.store.backends.base import Damaged, Unreadable

NEWEST_FORMAT = 3

_FIRST_LINE = re.compile(rb"(linserve (\d{1,6}) (\d{1,12}) )([0-9a-f]{32})\n")


def checksum(*pieces: bytes | memoryview) -> str:
    digest = xxhash.xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def to_json(value: Any) -> bytes:
    """The standard library's JSON, because it alone brings NaN and infinity back as they were."""
    return json.dumps(value, separators=(",", ":")).encode()


def seal(document: Any, format: int = 1) -> bytes:
    text = to_json(document) + b"\n"
    lead = f"linserve {format} {len(text)} ".encode()
    return lead + checksum(lead, text).encode() + b"\n" + text


def sealed_size(data: bytes) -> int:
    """How long the envelope that `data` begins with claims to be; 0 if it begins with none."""
    line = _FIRST_LINE.match(data)
    return line.end() + int(line[3]) if line else 0


def unseal(data: bytes, what: str) -> Any:
    """The document at the start of `data`. `what` names the object in a message."""
    line = _FIRST_LINE.match(data)
    text = data[line.end() : sealed_size(data)] if line else b""
    if not line or checksum(line[1], text) != line[4].decode():
        raise damaged(what)
    if int(line[2]) > NEWEST_FORMAT:
        raise too_new(what, f"has format {int(line[2])}, and this linserve reads up to format {NEWEST_FORMAT}")
    return json.loads(text)


def too_new(what: str, fault: str) -> Unreadable:
    return Unreadable(f"{what} {fault}. Upgrade linserve.", "newer_format")


def damaged(what: str, fault: str = "is damaged: it does not match its checksum") -> Damaged:
    return Damaged(f"{what} {fault}. Restore it from a backup, or train, promote or roll back past it.", "damaged")
