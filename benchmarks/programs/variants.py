"""linserve's command with a part of the server taken out. The first argument says which."""

import sys
from unittest.mock import patch

from linserve.cli import main
from linserve.server.drift import Drift
from linserve.server.lane import Lane


async def read_and_answer(lane, scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


VARIANTS = {
    "empty": patch.object(Lane, "__call__", read_and_answer),
    "no-drift": patch.object(Drift, "observe", lambda drift, loaded, cells, scores: None),
}

if __name__ == "__main__":
    with VARIANTS[sys.argv.pop(1)]:
        main()
