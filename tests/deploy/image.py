"""Follows the Dockerfile without Docker, in bubblewrap sandboxes. It needs root, to become the image's user.

A stage is a folder. The base image is stood in for by this machine's system folders and a Python of the same version.
"""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from string import Template

from tests.deploy.tools import ROOT, run, tool

SYSTEM = [folder for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc", "/sys") if Path(folder).exists()]
# Not its own path, which the volume on /tmp would hide when the checkout is there.
PYTHON = "/python"
# How this machine reaches its package index, which a real builder is also told.
INDEX_SETTINGS = re.compile(r"PIP_.*|SSL_CERT_.*|(HTTPS?|NO)_PROXY", re.IGNORECASE)


def read_stages(folder):
    lines = [line for line in (ROOT / "Dockerfile").read_text().splitlines() if line and not line.startswith("#")]
    stages = []
    for line in "\n".join(lines).replace("\\\n", "").splitlines():
        word, rest = line.split(maxsplit=1)
        if word == "FROM":
            stages.append(Stage(folder, rest))
        else:
            stages[-1].add(word, rest)
    return stages


class Stage:
    def __init__(self, folder, header):
        version, name = re.fullmatch(r"python:(3\.\d+)-slim(?: AS (\w+))?", header).groups()
        self.root = folder / (name or "final")
        self.python = Path(tool(f"python{version}")).resolve().parents[1]
        self.env = {"PATH": f"{PYTHON}/bin:/usr/bin:/bin"}
        self.declared = {"WORKDIR": "/"}
        self._steps = []

    def add(self, word, rest):
        if word in ("COPY", "RUN"):
            assert "USER" not in self.declared, "Steps are run as root."
            self._steps.append((word, rest, self.declared["WORKDIR"]))
        elif word == "ENV":
            self.env |= dict(Template(pair).substitute(self.env).split("=", 1) for pair in shlex.split(rest))
        elif word in ("VOLUME", "HEALTHCHECK", "ENTRYPOINT", "CMD"):
            self.declared[word] = json.loads(rest[rest.index("[") :])
        else:
            assert word in ("WORKDIR", "USER", "EXPOSE"), f"{word} is not followed here."
            self.declared[word] = rest

    def build(self):
        (self.root / "tmp").mkdir(parents=True)
        (self.root / "tmp").chmod(0o1777)
        for word, rest, workdir in self._steps:
            (self.root / workdir.lstrip("/")).mkdir(exist_ok=True)
            if word == "COPY":
                self._copy(rest.split(), workdir)
            else:
                env = {name: value for name, value in os.environ.items() if INDEX_SETTINGS.fullmatch(name)}
                run([*self._sandbox("--bind", workdir, env), "sh", "-c", rest])

    def command(self, arguments, env, mounts):
        """Runs `arguments` as process 1 and as the image's user, on a read-only root.

        `mounts` maps a path inside to a folder outside and whether it is read-only.
        """
        user, group = self.declared["USER"].split(":")
        command = self._sandbox("--ro-bind", self.declared["WORKDIR"], env)
        for path, (folder, read_only) in mounts.items():
            (self.root / path.lstrip("/")).mkdir(exist_ok=True)
            command += ["--ro-bind" if read_only else "--bind", folder, path]
        drop = [f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs", "--bounding-set=-all"]
        return [*command, "--as-pid-1", "setpriv", *drop, *arguments]

    def _copy(self, words, workdir):
        *sources, target = words
        target = self.root / Path(workdir, target).relative_to("/")
        if sources[0].startswith("--from="):
            stage = self.root.parent / sources[0].removeprefix("--from=")
            shutil.copytree(stage / sources[1].lstrip("/"), target, symlinks=True, copy_function=os.link)
            return
        for source in sources:
            assert f"!{source}" in (ROOT / ".dockerignore").read_text().splitlines()
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / source, target)

    def _sandbox(self, bind, workdir, env):
        assert sys.platform == "linux", "These tests need Linux."
        assert os.geteuid() == 0, "These tests need root, to become the image's user."
        command = [tool("bwrap"), bind, self.root, "/", "--unshare-pid", "--chdir", workdir]
        for outside, inside in [*zip(SYSTEM, SYSTEM, strict=True), (self.python, PYTHON)]:
            (self.root / inside.lstrip("/")).mkdir(parents=True, exist_ok=True)
            command += ["--ro-bind", outside, inside]
        # Every container runtime provides these.
        command += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]
        for name, value in (self.env | env).items():
            command += ["--setenv", name, value]
        return command
