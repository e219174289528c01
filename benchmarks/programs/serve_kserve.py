"""KServe's model server around scikit-learn, without request logs."""

import asyncio
import logging

import kserve
import pipelines
import uvicorn
import uvloop
from kserve.utils.utils import get_predict_input, get_predict_response


class Model(kserve.Model):
    def __init__(self, name, served):
        super().__init__(name)
        self.served, self.ready = served, True

    async def predict(self, payload, headers=None):
        # KServe's own reader makes a frame of each object, which is far slower.
        if isinstance(payload, dict):
            return self.served.answer(payload["instances"])
        return get_predict_response(payload, self.served.predict(get_predict_input(payload)), self.name)


class Loopback(uvicorn.Config):
    """KServe has no setting for its host, which is 0.0.0.0, nor for the access log."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings | {"host": "127.0.0.1", "access_log": False})


if __name__ == "__main__":
    uvicorn.Config = Loopback
    uvloop.install()
    logging.disable(logging.INFO)
    # ModelServer.start expects a current loop, which uvloop's policy does not make.
    asyncio.set_event_loop(uvloop.new_event_loop())
    kserve.ModelServer().start([Model(name, served) for name, served in pipelines.load().items()])
