"""A small S3 on loopback whose faults a test scripts. It checks no signature, and has no bulk delete.

`objects` maps keys to bytes and `requests` lists what was asked. `fault(request)` runs before each request:
it may wait, or return a `Reply` (or HANG_UP) to send in place of carrying the request out.
"""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote_plus, unquote
from xml.sax.saxutils import escape
from zlib import crc32

HANG_UP = object()


class Request(NamedTuple):
    method: str  # An HTTP method, or LIST.
    key: str
    query: dict
    headers: dict
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


def error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>As scripted</Message></Error>".encode())


class FakeS3(ThreadingHTTPServer):
    request_queue_size = 128
    page_size = 1000

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.requests, self._metadata = {}, [], {}
        self.fault = lambda request: None
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # A client that has timed out is gone.
            raise

    def carry_out(self, request):
        with self._lock:
            return getattr(self, f"_{request.method.lower()}")(request)

    def _put(self, request):
        if request.key in self.objects and request.headers.get("if-none-match") == "*":
            return error(412, "PreconditionFailed")
        self.objects[request.key] = request.body
        self._metadata[request.key] = [pair for pair in request.headers.items() if pair[0].startswith("x-amz-meta-")]
        return Reply(200, headers=[("ETag", self._etag(request.key))])

    def _get(self, request):
        if request.key not in self.objects:
            return error(404, "NoSuchKey")
        data = self.objects[request.key]
        headers = [("ETag", self._etag(request.key)), ("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")]
        headers += self._metadata.get(request.key, [])
        if "range" not in request.headers:
            return Reply(200, data, headers)
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        if not (part := data[first : last + 1]):
            return error(416, "InvalidRange")
        return Reply(206, part, [*headers, ("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")])

    _head = _get

    def _delete(self, request):
        self.objects.pop(request.key, None)
        return Reply(204)

    def _post(self, request):
        return error(501, "NotImplemented")

    def _list(self, request):
        query, found = request.query, {}
        prefix, after = query.get("prefix", ""), query.get("continuation-token", query.get("start-after", ""))
        text = quote_plus if "encoding-type" in query else escape
        for key in sorted(key for key in list(self.objects) if key.startswith(prefix)):
            name, slash, _ = key[len(prefix) :].partition("/")
            if slash and "delimiter" in query:
                found[f"{prefix}{name}/"] = f"<CommonPrefixes><Prefix>{text(prefix + name)}/</Prefix></CommonPrefixes>"
            else:
                found[key] = (
                    f"<Contents><Key>{text(key)}</Key><Size>{len(self.objects[key])}</Size>"
                    f"<ETag>{self._etag(key)}</ETag><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                )
        names = [name for name in found if name > after]
        page = names[: self.page_size]
        parts = sorted(found[name] for name in page)
        if page != names:
            parts.append(f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>")
        namespace = "http://s3.amazonaws.com/doc/2006-03-01/"
        return Reply(200, f'<ListBucketResult xmlns="{namespace}">{"".join(parts)}</ListBucketResult>'.encode())

    def _etag(self, key):
        return f'"{crc32(self.objects[key])}"'


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, _, query = self.path.partition("?")
        query, headers = dict(parse_qsl(query)), {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        method = "LIST" if "list-type" in query else self.command
        request = Request(method, unquote(path[1:].partition("/")[2]), query, headers, body)
        self.server.requests.append(request)
        reply = self.server.fault(request) or self.server.carry_out(request)
        if reply is not HANG_UP:
            self.send_response_only(reply.status)
            for name, value in (
                {"Content-Length": len(reply.body), "Connection": "close"} | dict(reply.headers)
            ).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if method == "HEAD" else reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
