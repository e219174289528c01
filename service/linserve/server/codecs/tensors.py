"""The Open Inference Protocol's tensors, as JSON and as little-endian bytes."""

import math
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from linserve.errors import Invalid, Malformed, quoted, suggestion
from linserve.model.reading.rows import Values

DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
DATATYPES = {"b": "BOOL", "i": "INT64", "u": "UINT64", "f": "FP64", "O": "BYTES"}
LENGTH = struct.Struct("<I")

LARGEST_SIZE = 2**31
Size = Annotated[int, Meta(ge=0, le=LARGEST_SIZE)]


class TensorParameters(msgspec.Struct, omit_defaults=True):
    content_type: str | None = None
    binary_data_size: Size | None = None
    binary_data: bool | None = None


class Tensor(msgspec.Struct, omit_defaults=True):
    """`data` is row-major, flat or nested; it is absent when the tensor follows the JSON as bytes."""

    name: str
    shape: list[Annotated[int, Meta(ge=-1, le=LARGEST_SIZE)]]
    datatype: str
    parameters: TensorParameters | None = None
    data: Any = None


def read_values(tensors: list[Tensor], binary: memoryview) -> list[Values]:
    """Each tensor's values, flat and as many as its shape says."""
    values = []
    for tensor in tensors:
        check_header(tensor)
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            found = _from_json(tensor)
        elif size > len(binary):
            raise _malformed(tensor, f"declares {size} bytes, but only {len(binary)} follow the JSON")
        else:
            found, binary = _from_bytes(tensor, binary[:size]), binary[size:]
        if tensor.shape[0] == -1:  # As in numpy, and so in MLServer: as many rows as the values fill.
            tensor.shape[0] = len(found) // max(1, math.prod(tensor.shape[1:]))
        if len(found) != math.prod(tensor.shape) or -1 in tensor.shape:
            message = f"Tensor {quoted(tensor.name)} has {len(found)} values, which does not fit shape {tensor.shape}."
            raise Invalid(message, "wrong_length")
        values.append(found)
    if binary:
        raise Malformed(f"{len(binary)} bytes after the JSON belong to no tensor.", "invalid_request")
    return values


def to_bytes(values: NDArray[Any]) -> bytes:
    if values.dtype.kind != "O":
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    labels = values.ravel().tolist()
    texts = {label: str(label).encode() for label in set(labels)}
    elements = {label: LENGTH.pack(len(text)) + text for label, text in texts.items()}
    return b"".join(map(elements.__getitem__, labels))


def check_header(tensor: Tensor) -> None:
    if tensor.datatype not in DTYPES:
        message = f"Tensor {quoted(tensor.name)} has datatype {quoted(tensor.datatype)}. "
        raise Invalid(message + suggestion(tensor.datatype, DTYPES), "invalid_tensor")
    if len(tensor.shape) not in (1, 2):
        message = f"Tensor {quoted(tensor.name)} has {len(tensor.shape)} dimensions. Send [rows, inputs] or [rows]."
        raise Invalid(message, "invalid_tensor")
    if not (-1 <= tensor.shape[0] <= LARGEST_SIZE and -1 <= tensor.shape[-1] <= LARGEST_SIZE):
        raise _malformed(tensor, f"cannot have shape {tensor.shape}")


def _from_json(tensor: Tensor) -> Values:
    data = tensor.data
    if isinstance(data, np.ndarray):
        return data.ravel()
    if not isinstance(data, list):
        raise _malformed(tensor, "needs an array as its data, or a binary_data_size")
    if len(tensor.shape) == 1 or not data or not isinstance(data[0], list):
        return data
    for index, row in enumerate(data):
        if not isinstance(row, list) or len(row) != tensor.shape[1]:
            message = f"Row {index} of tensor {quoted(tensor.name)} does not fit shape {tensor.shape}."
            raise Invalid(message, "wrong_length", index)
    return [value for row in data for value in row]


def _from_bytes(tensor: Tensor, content: memoryview) -> Values:
    dtype = DTYPES[tensor.datatype]
    if dtype.kind == "O":
        return _texts(tensor, bytes(content))
    if len(content) % dtype.itemsize:
        raise _malformed(tensor, f"has {len(content)} bytes, which is no whole number of {tensor.datatype} values")
    # The JSON before it has any length, and numpy is slow on numbers that are not aligned.
    return np.frombuffer(bytes(content), dtype)


def _texts(tensor: Tensor, content: bytes) -> list[str]:
    texts, end = [], 0
    try:
        while end < len(content):
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(content, end)[0]
            texts.append(content[start:end].decode())
    except (struct.error, UnicodeDecodeError):
        end = -1
    if end != len(content):
        raise _malformed(tensor, "must be UTF-8 texts, each after its 4-byte length")
    return texts


def _malformed(tensor: Tensor, problem: str) -> Malformed:
    return Malformed(f"Tensor {quoted(tensor.name)} {problem}.", "invalid_request")
