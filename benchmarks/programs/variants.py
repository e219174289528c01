"""linserve's command, with a part (the first argument) that POST /switch takes out and puts back.

Both sides of a comparison then run in one process: two processes of the same code differ by more than drift costs.
"""

import sys

from linserve.cli import run
from linserve.server.http.asgi import Lane
from linserve.server.http.replies import Answer
from linserve.server.monitoring.drift import Drift
from linserve.server.predict import Predictions


async def switch_or_serve(lane, scope, receive, send):
    global spare
    if scope["path"] != "/switch":
        await serve(lane, scope, receive, send)
        return
    in_use = getattr(owner, name)
    setattr(owner, name, spare)
    spare = in_use
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


VARIANTS = {
    "empty": (Predictions, "answer", lambda predictions, route, call, may_block: Answer(200, b"{}")),
    "no-drift": (Drift, "observe", lambda drift, loaded, cells, scores: None),
}

if __name__ == "__main__":
    owner, name, spare = VARIANTS[sys.argv.pop(1)]
    serve, Lane.__call__ = Lane.__call__, switch_or_serve
    run()
