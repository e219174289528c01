"""What users install: a wheel or a git URL, with only the runtime dependencies, used away from the checkout."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.server import Server

ROOT = Path(__file__).parents[1]
EXTRAS = ("s3", "cluster", "onnx", "grpc")
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


def wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.external
@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_trains_and_serves(origin, tmp_path, monkeypatch):
    # Compiling each module at its first import is much quicker than compiling all that is installed.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    pins = ["--constraint", ROOT / "requirements/constraints.txt"]
    subprocess.run([*UV, "pip", "install", "--python", python, *pins, origin(tmp_path)], check=True)
    (tmp_path / "t.csv").write_text("x,y\n1,3\n2,5\n4,9\n")
    subprocess.run([python.with_name("linserve"), "train", "t.csv", "--target=y"], check=True, cwd=tmp_path)

    server = Server(tmp_path / "models/store")
    server.python = python
    with server:
        assert server.post("/predict", json={"instances": [10]}).json()["predictions"] == [pytest.approx(21)]
        assert (
            server.post("/train?name=again&target=y&algorithm=lasso", data=b"x,y\n1,3\n2,5\n4,9\n").status_code == 201
        )
        for page in ("/", "/docs", "/models/again/report"):
            assert server.get(page, headers={"Accept": "text/html"}).status_code == 200
    installed = {path.name for path in (tmp_path / "env").glob("lib/*/site-packages/*")}
    assert "linserve" in installed
    assert not {"service", "models", "tests", "pandas", "obstore", "onnx", "grpc"} & installed


@pytest.mark.external
@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"])
@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_installing_needs_no_compiler(python, platform):
    target = ["--python-version", python, "--python-platform", platform, "--only-binary", ":all:"]
    needs = ["pyproject.toml", *(f"--extra={name}" for name in EXTRAS), "--constraint=requirements/constraints.txt"]
    subprocess.run([*UV, "pip", "compile", *needs, *target], check=True, cwd=ROOT)
