"""Runs a command, and writes its seconds and peak resident bytes to the file `usage`.

Linux starts a child's peak at its parent's size, so the parent has to be as small as this.
"""

import os
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    Path("usage").write_text(f"{time.perf_counter() - started} {usage.ru_maxrss * 1024}")
    sys.exit(status != 0)
