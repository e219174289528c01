"""Virtual environments for other projects' clients and servers, whose pins would clash with ours."""

import fcntl
import subprocess
import sys
import venv
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"


def environment(requirements, compiled=False):
    """The bin folder of an environment named after the `requirements` file, made when absent or out of date.

    The file must pin every package, since nothing is resolved here. Ask for `compiled` before timing a start:
    without bytecode on disk, every import is slow.
    """
    requirements = Path(requirements)
    folder = TOOLS / requirements.stem
    stamp, wanted = folder / "installed.txt", f"# {sys.version} in {folder}\n{requirements.read_text()}"
    flags = ["--compile-bytecode"] if compiled else []
    wanted += "".join(flags)
    TOOLS.mkdir(exist_ok=True)
    # Several test processes may ask at once.
    with (TOOLS / f"{requirements.stem}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or not stamp.read_text().startswith(wanted):
            venv.create(folder, clear=True, symlinks=True)
            # pip takes several times as long.
            install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--system-certs", *flags]
            subprocess.run([*install, "--python", folder / "bin/python", "--requirement", requirements], check=True)
            stamp.write_text(wanted)
    return folder / "bin"
