"""A supervisor that is told to stop first answers the requests that it has accepted."""

import socket
import subprocess
from contextlib import suppress

from linserve.server.jobs import supervisor_process
from linserve.server.processes.channels import connect_through
from linserve.server.processes.children import Child
from linserve.server.processes.run_folder import run_folder
from linserve.server.settings import Settings


def patient_supervisor(requests, settings, run_dir):
    supervisor_process.LAST_REPLIES = 60
    supervisor_process.serve_jobs(settings, run_dir, requests, 0)


def test_a_request_in_flight_is_answered_after_sigterm(tmp_path):
    asking, answering = socket.socketpair()
    with asking, answering, run_folder() as run_dir:
        process = Child(patient_supervisor, answering, Settings(store=str(tmp_path)), run_dir)
        try:
            with connect_through(asking, 60) as channel:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
                channel.send(("jobs", ()))
                assert channel.recv() == []
            assert process.wait(60) == 0
        finally:
            process.stop()
