import re
import shutil
from pathlib import Path

from click.testing import CliRunner

import linserve
from linserve.cli import main
from linserve.interop.heads import ALGORITHMS
from linserve.interop.tracing import SUPPORTED

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/scikit-learn.md").read_text()


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models/data", tmp_path / "models/data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LINSERVE_STORE", raising=False)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            assert CliRunner().invoke(main, code.split()[1:]).exit_code == 0
    assert linserve.Store().names() == ["leavers", "tuned"]


def test_the_page_names_everything_that_can_be_imported():
    assert not [name for name in (*ALGORITHMS, *SUPPORTED) if f"`{name.removesuffix('CV')}" not in PAGE]
