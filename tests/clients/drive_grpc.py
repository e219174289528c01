"""Runs in a client's own environment: calls a server over gRPC with that client, and prints what it returned.

Its argument is triton or kserve. Standard input has the `address`, the `certificate` file, the `token`, and each
model's `columns`.
"""

import asyncio
import json
import sys

import numpy as np

NO_PROXY = [("grpc.enable_http_proxy", 0)]


def tensors(columns):
    """One tensor for columns of numbers, and else one per column: (name, datatype, array)."""
    arrays = {name: np.array(values) for name, values in columns.items()}
    if all(array.dtype == float for array in arrays.values()):
        return [("input-0", "FP64", np.column_stack(list(arrays.values())))]
    return [(name, "FP64", a) if a.dtype == float else (name, "BYTES", a.astype(object)) for name, a in arrays.items()]


def plain(array):
    return [value.decode() if isinstance(value, bytes) else value for value in np.ravel(array).tolist()]


async def with_triton(job, name, columns):
    import tritonclient.grpc as triton

    headers = {"authorization": f"Bearer {job['token']}"}
    with triton.InferenceServerClient(
        job["address"], ssl=True, root_certificates=job["certificate"], channel_args=NO_PROXY
    ) as client:
        inputs = [triton.InferInput(n, list(a.shape), kind).set_data_from_numpy(a) for n, kind, a in tensors(columns)]
        results = {
            "raw": client.infer(name, inputs, headers=headers),
            "gzip": client.infer(name, inputs, "1", headers=headers, compression_algorithm="gzip"),
        }
        seen = {"answers": {way: plain(result.as_numpy("predict")) for way, result in results.items()}}
        seen["ready"] = [client.is_server_live(), client.is_server_ready(), client.is_model_ready(name, "1", headers)]
        seen["inputs"] = [tensor.name for tensor in client.get_model_metadata(name, headers=headers).inputs]
        seen["index"] = [entry.name for entry in client.get_model_repository_index(headers).models]
        if name == "regression":
            result = client.infer(name, inputs, headers=headers, parameters={"interval": 0.9})
            seen["intervals"] = result.as_numpy("intervals").tolist()
        try:
            client.infer(name, inputs)
        except triton.InferenceServerException as error:
            seen["refusal"] = error.status()
    return seen


async def with_kserve(job, name, columns):
    import grpc
    import kserve

    headers, seen = [("authorization", f"Bearer {job['token']}")], {"answers": {}}
    async with kserve.InferenceGRPCClient(
        job["address"], use_ssl=True, root_certificates=job["certificate"], channel_args=list(NO_PROXY)
    ) as client:
        for way in ("raw", "typed"):
            inputs = []
            for label, datatype, array in tensors(columns):
                if way == "raw":
                    inputs.append(kserve.InferInput(label, list(array.shape), datatype))
                    inputs[-1].set_data_from_numpy(array)
                else:
                    inputs.append(kserve.InferInput(label, list(array.shape), datatype, array.ravel().tolist()))
            reply = await client.infer(kserve.InferRequest(name, inputs), headers=headers)
            seen["answers"][way] = plain(reply.outputs[0].as_numpy())
        probes = client.is_server_live(), client.is_server_ready(), client.is_model_ready(name, headers=headers)
        seen["ready"] = await asyncio.gather(*probes)
        try:
            await client.infer(kserve.InferRequest(name, inputs))
        except grpc.RpcError as error:
            seen["refusal"] = str(error.code())
    return seen


async def main(drive, job):
    return {name: await drive(job, name, columns) for name, columns in job["columns"].items()}


if __name__ == "__main__":
    drive = {"triton": with_triton, "kserve": with_kserve}[sys.argv[1]]
    json.dump(asyncio.run(main(drive, json.load(sys.stdin))), sys.stdout)
