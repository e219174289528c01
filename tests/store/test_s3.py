"""What can go wrong only on the way to an object store."""

import http.client
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from linserve.errors import Invalid, Unavailable
from linserve.model.parts import AppendState
from linserve.s3 import open_bucket
from linserve.s3.keys import Keys
from linserve.store import Store
from linserve.store.backends import s3
from tests.store.helpers import fill, model, refused
from tests.support.minio import BUCKET, PASSWORD, USER, Minio, free_port, use_s3


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    use_s3(monkeypatch, free_port())
    monkeypatch.setitem(sys.modules, "obstore", None)
    with refused(Invalid, "missing_extra", "pip install obstore"):
        Store("s3://bucket/prefix").names()


def test_making_a_store_imports_nothing_that_a_fork_would_break():
    code = "import sys, linserve; linserve.Store('s3://a/b'); assert not {'obstore', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.external
def test_a_missing_bucket_is_an_outage_and_not_an_empty_store(bucket):
    absent = Store("s3://no-such-bucket/prefix")
    for call in (absent.names, lambda: absent.backend.get("a"), lambda: absent.backend.create("a", b"")):
        with refused(Unavailable, "store_unavailable", "NoSuchBucket"):
            call()


@pytest.mark.external
@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"])
def test_wrong_credentials_are_reported_without_being_shown(bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "wrong-value")
    for call in (bucket.names, lambda: bucket.backend.create("a", b"")):
        with pytest.raises(Unavailable, match=r"SignatureDoesNotMatch|InvalidAccessKeyId") as caught:
            call()
        assert not any(secret in str(caught.value) for secret in (USER, PASSWORD, "wrong-value"))


@pytest.mark.external
def test_a_large_version_goes_up_and_comes_back(bucket):
    root = np.random.default_rng(0).random((1500, 1500))
    bucket.save(replace(model(), append_state=AppendState({}, {}, {"root": root})))
    np.testing.assert_array_equal(bucket.load("houses").append_state.arrays["root"], root)


@pytest.mark.external
def test_an_outage_fails_clearly_and_ends_unaided(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        use_s3(monkeypatch, minio.port)
        store = Store(minio.location(""))
        fill(store, 1)
        minio.stop()
        for call in (store.names, lambda: store.load("houses"), lambda: store.save(model())):
            with refused(Unavailable, "store_unavailable"):
                call()
        minio.start()
        assert store.save(model()).version == store.states()["houses"].live == 2


@pytest.mark.external
def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(s3, "REQUEST_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_s3(monkeypatch, silent.getsockname()[1])
        with refused(Unavailable, "store_unavailable"):
            Store("s3://bucket/prefix").names()


@contextmanager
def losing_replies_to_writes(port):
    """A proxy to MinIO that carries out each write, and then hangs up or answers 500, in turn."""
    lost = []

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = http.client.HTTPConnection("127.0.0.1", port)
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
            upstream.close()
            if self.command == "PUT" and reply.status == 200:
                lost.append(self.path)
                if len(lost) % 2:
                    self.send_error(500)
                return
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_port, lost
        finally:
            proxy.shutdown()


@pytest.mark.external
def test_a_write_whose_reply_is_lost_counts_once(bucket, minio, monkeypatch):
    with losing_replies_to_writes(minio.port) as (port, lost):
        use_s3(monkeypatch, port)
        fill(bucket, 3)
        assert bucket.rollback("houses").version == 2
        assert (bucket.state("houses").versions, bucket.state("houses").live) == ((1, 2, 3), 2)
    assert len(lost) == 11


@pytest.mark.external
def test_a_real_service_accepts_the_signature_of_a_verbatim_listing(bucket):
    """The scripted S3 checks no signature, so ordinary keys are listed here in the way that keys with `//` are."""
    names = ["signed/a b+é&.csv", "signed/deeper/c.csv"]
    for name in names:
        open_bucket(BUCKET, None, timedelta(seconds=5)).put(name, b"x")
    listed = Keys(BUCKET, timedelta(seconds=5))._list_verbatim
    assert [entry.key for entry in listed("signed/", recursive=True)] == names
    assert [entry.key for entry in listed("signed/", recursive=False)] == [names[0], "signed/deeper/"]
