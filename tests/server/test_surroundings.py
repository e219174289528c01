"""The server when its log is not read, its temporary folder is deleted, or its master is killed."""

import json
import os
import shutil
import signal
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from linserve.server import logs
from linserve.server.log_writer import BUFFER_BYTES, NonBlockingHandler
from linserve.store import Store
from tests.jobs.support import CSV, QUICK, child
from tests.support.server import WAYS, Server, eventually, is_gone
from tests.support.traffic import ONE_ROW, predicted, save_versions


@pytest.mark.parametrize("reader", ["comes back", "goes away"])
def test_every_log_line_is_written_whole_or_counted_as_dropped(reader):
    read_end, write_end = os.pipe()
    handler, dropped = NonBlockingHandler(write_end), []
    handler.setFormatter(logs.EventFormatter(as_json=True))
    handler.on_drop = dropped.append
    sent = 2 * BUFFER_BYTES // 1000
    with os.fdopen(read_end) as pipe:
        for number in range(sent):
            handler.handle(logs.logger.makeRecord("", 30, "", 0, f"{number} {'x' * 1000}", (), None))
        assert 0 < sum(dropped) < sent
        if reader == "comes back":
            *kept, report = (json.loads(pipe.readline()) for _ in range(sent - sum(dropped) + 1))
            numbers = [int(line["message"].split()[0]) for line in kept]
            assert numbers == sorted(set(numbers))
            assert (report["event"], report["lines"]) == ("log_lines_dropped", sum(dropped))
    if reader == "goes away":
        eventually(lambda: sum(dropped) > sent - 100)
    handler.flush()
    os.close(write_end)


class UnreadLog(Server):
    """Its standard error is a pipe, which is read only until it gives the address."""

    def start(self):
        os.mkfifo(self.folder / "stderr")
        spawning = threading.Thread(target=self._spawn, args=(["linserve", "serve"],))
        spawning.start()
        self.pipe = (self.folder / "stderr").open()
        spawning.join()
        self.url = next(event["url"] for event in map(json.loads, self.pipe) if event["event"] == "started")
        self.port = int(self.url.rpartition(":")[2])
        eventually(lambda: self.get("/readyz").ok)
        return self


@pytest.mark.slow
def test_a_log_that_nobody_reads_stops_neither_serving_nor_shutdown(tmp_path):
    save_versions(Store(tmp_path), 1)
    bad = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nX-Request-ID: %b\r\nContent-Length: 1\r\n\r\n{" % (b"r" * 128)
    with UnreadLog(tmp_path) as server, server.pipe, server.connect() as connection:
        for _ in range(4000):
            connection.sendall(bad)
            assert b" 400 " in connection.recv(4096)
        assert (predicted(server), server.get("/healthz").status_code) == (1, 200)
        assert 0 < server.metric("linserve_log_lines_dropped_total") < 4000
        assert server.stop() == 0


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_everything_works_on_after_the_temporary_folder_is_deleted(tmp_path, way):
    save_versions(Store(tmp_path), 1)
    with Server(tmp_path, way) as server:
        assert predicted(server) == 1
        assert server.post("/train", json=QUICK).status_code == 201
        shutil.rmtree(server.tmp)
        assert server.post("/train", json=QUICK | {"promote": "always"}).status_code == 201
        shutil.rmtree(server.tmp)
        assert server.post("/evaluate?model=default", data=CSV).status_code == 200

        shutil.rmtree(server.tmp)
        dead = [child(server, "supervisor"), *(server.workers() if way == "serve" else ())]
        for process in dead:
            process.kill()
        eventually(lambda: all(is_gone(process.pid) for process in dead))
        assert server.post("/train", json=QUICK | {"promote": "always"}).status_code == 201
        assert server.post("/predict?model=default", json={"instances": [[1, 2]]}).json()["version"] == 3
        assert server.post("/predict?model=houses", json=ONE_ROW).ok
        assert server.metric("linserve_predictions_total", model="houses") == 2
        assert server.metric("linserve_train_jobs_total", status="succeeded") == 3
        eventually(lambda: server.get("/models/default/drift").json()["rows"] == 1)
        assert server.stop() == 0
        assert not list(server.tmp.iterdir())


@pytest.mark.slow
def test_neither_a_stalled_client_nor_the_drain_delay_keeps_workers_after_their_master(tmp_path):
    with Server(tmp_path, workers=2, drain_delay=300, upload_timeout=300) as server, ExitStack() as stack:
        for path in (b"/predict", b"/train?target=y"):
            head = b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nx,y" % path
            stack.enter_context(server.connect()).sendall(head)
        eventually(lambda: list(server.tmp.glob("*/uploads/*")))
        family = server.family()
        server.process.send_signal(signal.SIGKILL)
        try:
            eventually(lambda: all(is_gone(process.pid) for process in family))
        finally:
            for process in family:
                with suppress(Exception):
                    process.kill()
        socket.create_server(("127.0.0.1", server.port)).close()
        assert not list(server.tmp.iterdir())
