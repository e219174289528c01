"""Prediction over HTTP: each protocol is a decoder and an encoder around the one prediction path."""

from linserve.server.wire import native
from linserve.server.wire.call import Call, FindModel, Handler, Reply, Route

ROUTES = (Route("/predict", native.predict),)

__all__ = ["ROUTES", "Call", "FindModel", "Handler", "Reply", "Route"]
