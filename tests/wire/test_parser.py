"""A head that is remembered gives the requests that httptools gives, however the bytes are cut."""

from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linserve.errors import LinserveError
from linserve.server.budget import MemoryBudget, Reservation
from linserve.server.http import parser
from linserve.server.http.parser import RequestParser


def post(body, *headers, version="1.1"):
    lines = [f"POST /predict HTTP/{version}", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


MESSAGES = [
    post(b"first"),
    post(b"other"),
    post(b""),
    post(b"\r\n\r\nx"),
    post(post(b"first")),
    post(b"first", "Authorization: Bearer one"),
    post(b"first", "Authorization: Bearer two"),
    post(b"first", "Accept: a", "accept: b"),
    post(b"first", "Expect: 100-continue"),
    post(b"first", "Connection: Upgrade", "Upgrade: h2c"),
    b"\r\n\r\n" + post(b"first"),
    b"\r\r\n\r\n" + post(b"first"),
    b"POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n0\r\n\r\n",
    b"GET /healthz HTTP/1.1\r\n\r\n",
]
LAST_MESSAGES = [
    b"",
    post(b"first")[:-2],
    post(b"first", "Connection: close"),
    post(b"first", version="1.0"),
    post(b"first", "Content-Length: 2"),
    post(b"first", "Transfer-Encoding: chunked"),
    post(b"first").replace(b"\r\n", b"\n") + b"\r\n\r\n",
]


@pytest.fixture(autouse=True)
def _no_known_heads():
    parser._known_heads.clear()


def parsed(pieces):
    reader, fault = RequestParser(Reservation(MemoryBudget(1))), None
    try:
        for piece in pieces:
            while piece:
                piece = reader.feed(piece)
    except LinserveError as error:
        fault = error.code
    requests = [
        (r.method, r.url, r.headers, r.is_http_1_1, r.keep_alive, r.size, r.has_ended, r.take_pieces())
        for r in reader.requests
    ]
    return requests, reader.in_message, fault


@given(st.lists(st.sampled_from(MESSAGES), max_size=6), st.sampled_from(LAST_MESSAGES), st.data())
def test_remembering_heads_changes_no_request(messages, last, data):
    pieces = []
    for message in (*messages, last):
        cuts = sorted(
            data.draw(st.sets(st.integers(0, 8).map(lambda back: -back - 1) | st.integers(1, 60), max_size=2))
        )
        places = sorted({0, len(message), *(cut % (len(message) + 1) for cut in cuts)})
        first, *rest = [message[start:end] for start, end in pairwise(places)] or [b""]
        if pieces and data.draw(st.booleans()):
            first = pieces.pop() + first
        pieces += [first, *rest]
    with patch.object(parser, "LONGEST_KNOWN_HEAD", 0):
        expected = parsed(pieces)
    assert parsed(pieces) == parsed(pieces) == expected


@pytest.mark.parametrize("message", MESSAGES + LAST_MESSAGES)
def test_a_whole_message_is_read_the_same_way_the_second_time(message):
    assert parsed([message]) == parsed([message])


def test_a_repeated_head_is_parsed_once():
    (first, second), *_ = parsed([post(b"first"), post(b"other")])
    assert first[2] is second[2]
    assert (first[-1], second[-1]) == (b"first", b"other")


def test_heads_that_never_repeat_or_are_long_do_not_pile_up():
    parsed([post(b"x", "Cookie: " + "a" * parser.LONGEST_KNOWN_HEAD)])
    assert not parser._known_heads
    traced = [post(b"x", f"X-Request-ID: {number}") for number in range(3 * parser.MOST_KNOWN_HEADS)]
    assert len(parsed(traced)[0]) == len(traced)
    assert len(parser._known_heads) == parser.MOST_MISSES
    for request in traced:
        parsed([request])
    assert 0 < len(parser._known_heads) <= parser.MOST_KNOWN_HEADS
