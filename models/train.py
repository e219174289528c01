"""Train every recipe in this folder into its store, with a line for each. Arguments go to `linserve train`."""

import os
import sys
from pathlib import Path

from linserve.cli import main

if __name__ == "__main__":
    here = Path(__file__).parent
    os.environ.setdefault("LINSERVE_STORE", str(here / "store"))
    main(["train", "--brief", *map(str, sorted(here.glob("*.toml"))), *sys.argv[1:]])
