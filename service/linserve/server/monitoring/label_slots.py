"""Which models and versions have metric series of their own: a table of fixed size that all workers share.

Counters are kept by slot, not by name, so they too have a fixed size however many models and versions come and go.
Each time that a slot is given out, it gets a new generation. Counts made under an earlier one no longer apply.
"""

from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from linserve.server.monitoring.shared_counters import Key, Numbers
from linserve.server.processes.run_folder import locked, shared_file, shared_memory

MOST_VERSIONS = 20
# Seconds without a request after which a model's slot may go to another model.
IDLE = 600
# The numbers of a version's slot. A free one has zeros.
GENERATION, LAST_USED, VERSION = range(3)
MODEL = np.dtype([("name", "S64"), ("generation", "f8"), ("versions", "f8", (MOST_VERSIONS, 3))])


class LabelSlot(NamedTuple):
    """A place in the table, and the count of times that it has been given out."""

    name: str
    generation: float


class Lease(NamedTuple):
    """A version's slot and its model's. `shared` is the former's numbers, in which its user keeps LAST_USED."""

    model: LabelSlot
    version: LabelSlot
    shared: Numbers


class LabelSlots:
    """The shared table of slots. Make it before the workers start."""

    def __init__(self, run_dir: Path, models: int) -> None:
        self._file = shared_file(run_dir / "label-slots")
        table = np.frombuffer(shared_memory(run_dir / "label-slots", models * MODEL.itemsize), MODEL)
        self._names, self._generations, self._versions = table["name"], table["generation"], table["versions"]

    def lease(self, name: str, version: int) -> Lease | None:
        """The version's slots, or None if other models use them all. It may displace another version of its model."""
        with locked(self._file):
            now = monotonic()
            row = int((self._names == name.encode()).argmax())
            if self._names[row] != name.encode():
                last_used = self._versions[:, :, LAST_USED].max(axis=1)
                row = int(last_used.argmin())
                if self._names[row] and now < last_used[row] + IDLE:
                    return None
                self._versions[row], self._generations[row], self._names[row] = 0, now, name.encode()
            versions = self._versions[row]
            column = int((versions[:, VERSION] == version).argmax())
            if versions[column, VERSION] != version:
                column = int(versions[:, LAST_USED].argmin())
                versions[column] = now, now, version
            shared = versions[column].data.cast("B").cast("d")
            shared[LAST_USED] = now
            model = LabelSlot(str(row), float(self._generations[row]))
            return Lease(model, LabelSlot(f"{row}.{column}", shared[GENERATION]), shared)

    def labels(self) -> dict[LabelSlot, Key]:
        """What each slot stands for now: a model's name, or its name and version."""
        found: dict[LabelSlot, Key] = {}
        with locked(self._file):
            rows = zip(self._names.tolist(), self._generations.tolist(), self._versions.tolist(), strict=True)
        for row, (name, generation, versions) in enumerate(rows):
            if name:
                found[LabelSlot(str(row), generation)] = (name.decode(),)
            for column, numbers in enumerate(versions):
                if numbers[GENERATION]:
                    found[LabelSlot(f"{row}.{column}", numbers[GENERATION])] = (
                        name.decode(),
                        f"{numbers[VERSION]:.0f}",
                    )
        return found
