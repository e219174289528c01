"""How one process of a server tells the others that a model changed, that the store answered, or that it stops."""

import os
import zlib
from pathlib import Path

from linserve.server.processes.run_folder import shared_memory

ANY_MODEL, STORE_SEEN, STOPPING, FIRST_NAME, SLOTS = 0, 1, 2, 3, 512


class Changes:
    """Stamps in shared memory. A reader notes a stamp before it reads the store, and reads again once it differs.

    Names share slots by hash, which at worst costs a needless read. A stamp is random rather than counted, so
    that writers need no lock.
    """

    def __init__(self, run_dir: Path) -> None:
        self.stamps = memoryview(shared_memory(run_dir / "changes", 8 * SLOTS)).cast("Q")

    @staticmethod
    def slot(name: str) -> int:
        return FIRST_NAME + zlib.crc32(name.encode()) % (SLOTS - FIRST_NAME)

    def announce(self, name: str) -> None:
        """From now on, every worker answers from the store's current state of `name`."""
        self.stamps[self.slot(name)] = self.stamps[ANY_MODEL] = int.from_bytes(os.urandom(8))

    def announce_store_seen(self) -> None:
        self.stamps[STORE_SEEN] = 1

    @property
    def store_seen(self) -> bool:
        return bool(self.stamps[STORE_SEEN])

    def announce_stop(self) -> None:
        self.stamps[STOPPING] = 1

    @property
    def stopping(self) -> bool:
        return bool(self.stamps[STOPPING])
