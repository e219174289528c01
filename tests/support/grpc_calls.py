"""Calls to the inference service, with the server's own message classes. tests/clients checks those against others'."""

import grpc
import numpy as np

from linserve.server.grpc.messages import SERVICE, message_class


def channel_to(server, authority=None):
    """A connection of its own, under TLS if `authority` is a certificate's text."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    options += [("grpc.max_receive_message_length", -1)]
    if authority:
        return grpc.secure_channel(server.grpc_address, grpc.ssl_channel_credentials(authority), options)
    return grpc.insecure_channel(server.grpc_address, options)


def ask(channel, method, token=None, **fields):
    content = message_class(f"{method}Request")(**fields).SerializeToString()
    metadata = [("authorization", f"Bearer {token}")] if token else []
    reply = channel.unary_unary(f"/{SERVICE}/{method}")(content, timeout=30, metadata=metadata)
    return message_class(f"{method}Response").FromString(reply)


def raw(rows, model_name="houses"):
    """The fields of a request with one matrix, as raw contents."""
    matrix = np.asarray(rows, "<f8")
    inputs = [{"name": "rows", "datatype": "FP64", "shape": matrix.shape}]
    return {"model_name": model_name, "inputs": inputs, "raw_input_contents": [matrix.tobytes()]}


def predicted(channel, rows, token=None, **fields):
    return np.frombuffer(ask(channel, "ModelInfer", token, **raw(rows) | fields).raw_output_contents[0]).tolist()
