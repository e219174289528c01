import gzip
import io
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import Malformed
from linserve.server.http.compression import decompressed

CODINGS = {"gzip": gzip.compress, "X-Gzip ": gzip.compress, "deflate": zlib.compress}
PARTS = st.builds(bytes.__mul__, st.binary(max_size=9), st.integers(0, 300))


class Trickle(io.BytesIO):
    """A body that arrives a few bytes at a time."""

    def read(self, size):
        return super().read(min(size, 7))


def unpacked(sent, coding, size=100):
    stream = decompressed(sent, coding)
    pieces = list(iter(lambda: stream.read(size), b""))
    assert {len(piece) for piece in pieces[:-1]} <= {size}
    return b"".join(pieces)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    coding=st.sampled_from(list(CODINGS)),
    parts=st.lists(PARTS, min_size=1, max_size=3),
    size=st.integers(1, 3000),
    arriving=st.sampled_from([io.BytesIO, Trickle]),
)
def test_a_stream_reads_as_its_content_in_pieces_of_any_size(coding, parts, size, arriving):
    members = [b"".join(parts)] if coding == "deflate" else parts
    sent = arriving(b"".join(map(CODINGS[coding], members)))
    assert unpacked(sent, coding, size) == b"".join(parts)


def test_zeros_may_pad_the_members_of_a_gzip_file():
    sent = io.BytesIO((gzip.compress(b"ab") + bytes(100_000)) * 2)
    assert unpacked(sent, "gzip", 3) == b"abab"


@pytest.mark.parametrize("coding", CODINGS)
def test_a_stream_that_is_cut_anywhere_or_followed_by_more_is_refused(coding):
    whole = CODINGS[coding](b"area,price\n" * 50)
    for sent in (*(whole[:end] for end in range(1, len(whole))), whole + b"more", whole + whole[:-1]):
        with pytest.raises(Malformed, match="not one whole"):
            unpacked(io.BytesIO(sent), coding)
