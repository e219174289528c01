"""linserve's command, with a part (the first argument) that POST /switch takes out and puts back.

Both sides of a comparison then run in one process: two processes of the same code differ by more than drift costs.
"""

import sys

from linserve.cli import run
from linserve.server.drift import Drift
from linserve.server.lane import Lane


async def read_and_answer(lane, scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


def switch_call(lane, scope, receive, send):
    global spare
    if scope["path"] != "/switch":
        return Lane.answer(lane, scope, receive, send)
    in_use = getattr(owner, name)
    setattr(owner, name, spare)
    spare = in_use
    return read_and_answer(lane, scope, receive, send)


VARIANTS = {
    "empty": (Lane, "answer", read_and_answer),
    "no-drift": (Drift, "observe", lambda drift, loaded, cells, scores: None),
}

if __name__ == "__main__":
    owner, name, spare = VARIANTS[sys.argv.pop(1)]
    Lane.answer, Lane.__call__ = Lane.__call__, switch_call
    run()
