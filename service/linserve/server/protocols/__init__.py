"""The wire protocols in which predictions are asked for over HTTP. Each is one file, and one entry in PROTOCOLS."""

from linserve.server.protocols import mlflow, native, open_inference, tensorflow
from linserve.server.protocols.protocol import WireProtocol

PROTOCOLS = (
    native.PROTOCOL,
    open_inference.PROTOCOL,
    tensorflow.PROTOCOL,
    mlflow.PROTOCOL,
)
PREDICTION_RULES = {rule: protocol for protocol in PROTOCOLS for rule in protocol.rules}

__all__ = ["PREDICTION_RULES", "PROTOCOLS", "WireProtocol"]
