"""Prediction over HTTP: each protocol is a decoder and an encoder around the one prediction path."""

from linserve.server.protocols import mlflow, native, open_inference, tensorflow
from linserve.server.protocols.call import Call, FindModel, Handler, Reply, Route

ROUTES = (
    Route("/predict", native.predict),
    Route("/v2/models/<name>/infer", open_inference.infer),
    Route("/v2/models/<name>/versions/<version>/infer", open_inference.infer),
    Route("/v1/models/<name>:predict", tensorflow.predict),
    Route("/v1/models/<name>/versions/<version>:predict", tensorflow.predict),
    Route("/v1/models/<name>/labels/<alias>:predict", tensorflow.predict),
    Route("/invocations", mlflow.invoke, mlflow.error_body),
)

__all__ = ["ROUTES", "Call", "FindModel", "Handler", "Reply", "Route"]
