"""Runs in the clients' own environment: calls a server with each real client, and prints what they returned.

Standard input maps each model's name to its server's `port` and the `columns` to predict.
"""

import asyncio
import json
import sys

import httpx
import kserve
import numpy as np
import pandas as pd
import tritonclient.http as triton
from mlflow.pyfunc.scoring_server.client import ScoringServerClient
from tritonclient.utils import InferenceServerException


def tensors(frame):
    """One tensor for a frame of numbers, and else one per column: (name, datatype, array)."""
    if frame.select_dtypes("number").shape == frame.shape:
        return [("input-0", "FP64", frame.to_numpy(float))]
    return [(name, "FP64" if c.dtype == float else "BYTES", c.to_numpy()) for name, c in frame.items()]


def plain(array):
    return [value.decode() if isinstance(value, bytes) else value for value in np.ravel(array).tolist()]


def with_triton(name, port, frame):
    client = triton.InferenceServerClient(f"127.0.0.1:{port}")

    def inputs(binary):
        return [
            triton.InferInput(label, list(array.shape), datatype).set_data_from_numpy(array, binary)
            for label, datatype, array in tensors(frame)
        ]

    as_json = [triton.InferRequestedOutput("predict", binary_data=False)]
    results = {
        "triton binary": client.infer(name, inputs(True)),
        "triton json": client.infer(name, inputs(False), model_version="1", outputs=as_json),
        "triton gzip": client.infer(name, inputs(True), request_compression_algorithm="gzip"),
        "triton deflate": client.infer(name, inputs(False), request_compression_algorithm="deflate"),
    }
    seen = {way: plain(result.as_numpy("predict")) for way, result in results.items()}
    seen["triton ready"] = [client.is_server_live(), client.is_server_ready(), client.is_model_ready(name, "1")]
    seen["triton absent"] = client.is_model_ready("absent")
    seen["triton metadata"] = client.get_model_metadata(name)
    seen["triton index"] = client.get_model_repository_index()
    try:
        result = client.infer(name, inputs(True), outputs=[triton.InferRequestedOutput("predict_proba")])
        seen["triton probabilities"] = result.as_numpy("predict_proba").tolist()
    except InferenceServerException as error:
        seen["triton error"] = error.message()
    return seen


async def with_kserve(name, port, frame):
    url, seen = f"http://127.0.0.1:{port}", {}
    async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v1")) as client:
        for form, instances in {"rows": frame.to_numpy().tolist(), "lists": [frame.to_dict("list")]}.items():
            seen[f"kserve v1 {form}"] = (await client.infer(url, {"instances": instances}, name))["predictions"]
        seen["kserve v1 ready"] = [await client.is_server_live(url), await client.is_model_ready(url, name)]
        try:
            await client.infer(url, {"instances": [[1] * 9]}, name)
        except httpx.HTTPStatusError as error:
            seen["kserve error"] = str(error)
    async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")) as client:
        for form, binary in {"binary": True, "json": False}.items():
            inputs = [
                kserve.InferInput(label, list(array.shape), datatype) for label, datatype, array in tensors(frame)
            ]
            for tensor, (_, _, array) in zip(inputs, tensors(frame), strict=True):
                tensor.set_data_from_numpy(array, binary_data=binary)
            request = kserve.InferRequest(name, inputs, parameters={"binary_data_output": binary})
            seen[f"kserve v2 {form}"] = plain((await client.infer(url, request, name)).outputs[0].as_numpy())
        probes = client.is_server_live(url), client.is_server_ready(url), client.is_model_ready(url, name)
        seen["kserve v2 ready"] = await asyncio.gather(*probes)
    return seen


def with_mlflow(port, frame):
    client = ScoringServerClient("127.0.0.1", port)
    client.ping()
    forms = {"frame": frame, "array": frame.to_numpy(), "columns": {name: c.to_numpy() for name, c in frame.items()}}
    seen = {f"mlflow {form}": plain(client.invoke(data).get_predictions("ndarray")) for form, data in forms.items()}
    return seen | {"mlflow version": client.get_version()}


if __name__ == "__main__":
    everything = {}
    for model, job in json.load(sys.stdin).items():
        rows = pd.DataFrame(job["columns"])
        everything[model] = {
            **with_triton(model, job["port"], rows),
            **asyncio.run(with_kserve(model, job["port"], rows)),
            **with_mlflow(job["port"], rows),
        }
    json.dump(everything, sys.stdout)
