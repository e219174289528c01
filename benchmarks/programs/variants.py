"""linserve's command, with a part (the first argument) that POST /switch takes out and puts back.

Both sides of a comparison then run in one process: two processes of the same code differ by more than drift costs.
"""

import sys

from linserve.cli import run
from linserve.server.http import dispatch
from linserve.server.http.replies import Answer
from linserve.server.monitoring.drift import Drift


def switch():
    global spare
    in_use = getattr(owner, name)
    setattr(owner, name, spare)
    spare = in_use
    return {}


def app_with_switch(service):
    app = app_for(service)
    app.add_url_rule("/switch", view_func=switch, methods=["POST"])
    return app


def empty_answer(service, protocol, call, read_body, memory):
    read_body(service.predictions.max_body)
    return Answer(200, b"{}")


VARIANTS = {
    "empty": (dispatch, "answer_prediction", empty_answer),
    "no-drift": (Drift, "observe", lambda drift, loaded, cells, scores: None),
}

if __name__ == "__main__":
    owner, name, spare = VARIANTS[sys.argv.pop(1)]
    app_for, dispatch.app_for = dispatch.app_for, app_with_switch
    run()
