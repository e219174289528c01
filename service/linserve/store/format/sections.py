"""The parts of a model as bytes: JSON fields and raw little-endian arrays.

Every stored name is spelled out here, so that renaming an attribute elsewhere cannot change the format.
The card is stored as the JSON that the API promises; a field added to it needs a default.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.model.card import Card
from linserve.model.conformal import ConformalIntervals
from linserve.model.parts import AppendState, IntervalModel, Parameters, RowHashes, Sample, ScoreLimits
from linserve.store.format.envelope import to_json
from linserve.terms import codec

CONFORMAL_ARRAYS = ("knots", "sizes", "logits", "quantiles")


class Section(NamedTuple):
    fields: Any
    arrays: Mapping[str, NDArray[Any]]


def pack(section: Section) -> list[bytes | memoryview]:
    """A line of JSON with the fields and each array's name, type and shape, then the arrays in C order."""
    arrays = {name: _portable(array) for name, array in section.arrays.items()}
    table = [{"name": name, "type": array.dtype.str, "shape": array.shape} for name, array in arrays.items()]
    line = to_json({"fields": section.fields, "arrays": table}) + b"\n"
    return [line, *(array.reshape(-1).view(np.uint8).data for array in arrays.values())]


def unpack(data: bytes) -> Section:
    offset = data.index(b"\n") + 1
    document = json.loads(data[:offset])
    arrays = {}
    for entry in document["arrays"]:
        flat = np.frombuffer(data, entry["type"], math.prod(entry["shape"]), offset)
        # The copy is aligned and writable, which a view of the bytes is not.
        arrays[entry["name"]] = flat.reshape(entry["shape"]).astype(flat.dtype.newbyteorder("="))
        offset += flat.nbytes
    return Section(document["fields"], arrays)


def _portable(array: NDArray[Any]) -> NDArray[Any]:
    array = np.asarray(array)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(f"An array of {array.dtype} would not read the same on every machine.")
    return np.asarray(array, array.dtype.newbyteorder("<"), order="C")


def from_card(card: Card) -> Section:
    section = Section(msgspec.to_builtins(card), {})
    to_card(section)  # Never acknowledge a version that could not be read back.
    return section


def to_card(section: Section) -> Card:
    return msgspec.convert(section.fields, Card)


def from_parameters(parameters: Parameters) -> Section:
    fields: dict[str, Any] = {
        "terms": list(map(codec.to_parameter_json, parameters.terms)),
        "fills": {name: float(fill) for name, fill in parameters.fills.items()},
        "spread": None,
    }
    arrays: dict[str, NDArray[Any]] = {
        "intercept": parameters.intercept,
        "weights": parameters.weights,
        "means": parameters.means,
        "shares": parameters.shares,
    }
    if parameters.std_errors is not None:
        arrays["std_errors"] = parameters.std_errors
    if limits := parameters.limits:
        fields["limits"] = {"low": limits.low, "high": limits.high, "exposure": limits.exposure}
    if parameters.conformal:
        arrays |= {f"conformal/{name}": getattr(parameters.conformal, name) for name in CONFORMAL_ARRAYS}
    if interval_model := parameters.interval_model:
        fields["spread"] = {
            "base": float(interval_model.base),
            "residual_std": float(interval_model.residual_std),
            "degrees_of_freedom": int(interval_model.degrees_of_freedom),
        }
        arrays |= {
            "slots": interval_model.slots,
            "centres": interval_model.centres,
            "inverse_factor": interval_model.inverse_factor,
        }
    return Section(fields, arrays)


def to_parameters(section: Section) -> Parameters:
    fields, arrays = section
    interval_model = fields["spread"] and IntervalModel(
        slots=arrays["slots"].astype(np.intp),
        centres=arrays["centres"],
        inverse_factor=arrays["inverse_factor"],
        base=fields["spread"]["base"],
        residual_std=fields["spread"]["residual_std"],
        degrees_of_freedom=fields["spread"]["degrees_of_freedom"],
    )
    conformal = {name: arrays[f"conformal/{name}"] for name in CONFORMAL_ARRAYS if f"conformal/{name}" in arrays}
    return Parameters(
        terms=tuple(map(codec.from_json, fields["terms"])),
        fills=fields["fills"],
        intercept=arrays["intercept"],
        weights=arrays["weights"],
        means=arrays["means"],
        shares=arrays["shares"],
        interval_model=interval_model,
        std_errors=arrays.get("std_errors"),
        conformal=ConformalIntervals(**conformal) if conformal else None,
        limits=ScoreLimits(**fields["limits"]) if "limits" in fields else None,
    )


def from_sample(sample: Sample) -> Section:
    columns = {f"column/{name}": cells for name, cells in sample.columns.items()}
    arrays = {"row": sample.row, "target": sample.target, "scores": sample.scores, "held_out": sample.held_out}
    if sample.weights is not None:
        arrays["weights"] = sample.weights
    return Section({"columns": list(sample.columns)}, {**arrays, **columns})


def to_sample(section: Section) -> Sample:
    fields, arrays = section
    return Sample(
        row=arrays["row"],
        columns={name: arrays[f"column/{name}"] for name in fields["columns"]},
        target=arrays["target"],
        scores=arrays["scores"],
        held_out=arrays["held_out"],
        weights=arrays.get("weights"),
    )


def from_row_hashes(rows: RowHashes) -> Section:
    ids = {} if rows.ids is None else {"ids": rows.ids}
    return Section({"columns": rows.columns, "limit": rows.limit}, {"hashes": rows.hashes, **ids})


def to_row_hashes(section: Section) -> RowHashes:
    fields, arrays = section
    return RowHashes(tuple(fields["columns"]), arrays["hashes"], fields["limit"], arrays.get("ids"))


def from_append_state(append_state: AppendState) -> Section:
    terms = {name: list(map(codec.to_append_json, each)) for name, each in append_state.terms.items()}
    return Section(msgspec.to_builtins(append_state.layout) | terms, append_state.arrays)


def to_append_state(section: Section) -> AppendState:
    layout = dict(section.fields)
    terms = {name: tuple(map(codec.from_json, layout.pop(name))) for name in ("written", "terms") if name in layout}
    return AppendState(layout, terms, section.arrays)
