"""The manual's examples run, and it names everything that the product has.

Run this module as a script to rewrite the table of options in docs/training.md.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import linserve
from linserve.cli import COMMANDS
from linserve.interop.sklearn_import.heads import ALGORITHMS
from linserve.interop.sklearn_import.tracing import SUPPORTED
from linserve.options import Options, fields_of
from linserve.recipes import read_recipe
from linserve.server.settings import Settings
from tests.support.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
# A block that needs more than a checkout and a local server is fenced as "sh not-run".
# Each line of a block that is fenced as "text output" must be in what the shell block before it printed.
BLOCK = re.compile(r"^```(sh|python|text output)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
STRICT = 'set -eo pipefail; curl() { command curl --silent --fail-with-body --noproxy "*" "$@"; }\n'
OPTIONS = re.compile(r"(?<=<!-- options -->\n).*(?=<!-- /options -->)", re.DOTALL)


def options_table():
    rows = ["| Option | Default | Meaning |", "| --- | --- | --- |"]
    for field in fields_of(Options).values():
        choices = f" One of {', '.join(f'`{word}`' for word in field.words)}." if field.is_choice else ""
        meaning = field.description.replace("*", r"\*")
        rows.append(f"| `{field.name}` | {field.default_text} | {meaning}{choices} |")
    return "\n".join(rows) + "\n"


def test_the_table_of_options_is_the_declared_one():
    assert OPTIONS.search((ROOT / "docs/training.md").read_text())[0] == options_table()


def test_everything_that_can_be_imported_is_documented():
    assert [name for name in (*ALGORITHMS, *SUPPORTED) if f"`{name.removesuffix('CV')}" not in MANUAL] == []


def test_every_command_and_setting_is_documented():
    assert [name for name in COMMANDS if not re.search(rf"(linserve |`){name}\b", MANUAL)] == []
    assert [name for name in fields_of(Settings) if f"`{name}`" not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", sorted(ROOT.glob("models/*.toml")), ids=lambda path: path.stem)
def test_the_worked_examples_quote_what_the_recipes_give(path):
    recipe = read_recipe(path)
    card = linserve.train(recipe.data, **recipe.options).card
    if card.effects:
        assert (
            f"{card.target} depends most on {card.effects[0].inputs[0]}, then {card.effects[1].inputs[0]} |" in MANUAL
        )
        return
    terms = " + ".join(f"{c.estimate:.4g} {c.term}" for c in card.coefficients)
    assert f"{card.target} = {terms} |".replace(" (intercept)", "").replace("+ -", "- ") in MANUAL


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The folder `models` as `make run` leaves it."""
    folder = tmp_path_factory.mktemp("checkout") / "models"
    shutil.copytree(ROOT / "models", folder, ignore=shutil.ignore_patterns("store"))
    subprocess.run([sys.executable, folder / "train.py"], check=True, capture_output=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("LINSERVE_STORE", raising=False)
    names, printed = {}, ""
    with Server(tmp_path / "models/store") as server:
        for language, text in BLOCK.findall(page.read_text()):
            code = text.replace(":8000", f":{server.port}")
            if language == "python":
                exec(code, names)
            elif language == "text output":
                assert [line for line in text.splitlines() if line not in printed] == [], printed
            else:
                done = subprocess.run(["bash", "-c", STRICT + code], capture_output=True, text=True, timeout=120)
                assert done.returncode == 0, f"{text}\n{done.stdout[-1000:]}\n{done.stderr[-1000:]}"
                printed = done.stdout + done.stderr


if __name__ == "__main__":
    training = ROOT / "docs/training.md"
    training.write_text(OPTIONS.sub(lambda _: options_table(), training.read_text()))
