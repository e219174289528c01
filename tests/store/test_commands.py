"""The registry from the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import linserve
from linserve.cli import main
from tests.store.helpers import cut_version, fill, model


@pytest.fixture
def run(folder):
    def run(line, status=0):
        result = CliRunner().invoke(main, [*line.split(), "--store", folder.location], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def test_an_empty_store_lists_nothing(run):
    assert (run("list").stdout, json.loads(run("list --json").stdout)) == ("", {"models": []})
    assert "has no models" in run("list").stderr


def test_list_and_show(run, folder):
    card = folder.save(linserve.train(X=[[1], [2], [4], [5]], y=[3, 5, 9, 11]), "line")
    fill(folder, 2)
    run("promote houses@1 --alias staging")
    heading, houses, line = (text.split() for text in run("list").stdout.splitlines())
    assert heading == ["version", "aliases", "stored", "algorithm", "target", "rows", "score", "created"]
    assert houses[:4] == ["houses@2", "live,", "staging=1", "2"]
    assert line == ["line@1", "live", "1", "linear", "y", "4", "train", "r2", "1.000", card.created]
    assert [entry["live"] for entry in json.loads(run("list houses --json").stdout)["versions"]] == [False, True]
    assert json.loads(run("show line --json").stdout) == card.to_dict()
    assert "(intercept)" in run("show line@1").stdout


def test_a_list_survives_damage_and_hostile_text(run, folder):
    fill(folder, 1)
    cut_version(folder, "houses", 1)
    folder.save(model().with_card(target="\x1b[2Jprice\n"), "odd")
    result = run("list")
    assert "(unreadable)" in result.stdout
    assert r"'\x1b[2Jprice\n'" in result.stdout
    assert "houses@1" in result.stderr
    assert "is damaged" in run("show houses", status=1).stderr


def test_promote_roll_back_and_delete(run, folder):
    fill(folder, 5)
    assert run("promote houses@2 --alias staging").stdout == "houses@staging is now version 2.\n"
    assert run("promote houses@staging").stdout == "houses@live is now version 2.\n"
    assert json.loads(run("rollback houses --from-version 2 --json").stdout)["version"] == 5
    assert run("delete houses@1").stdout == "Deleted houses@1.\n"
    assert "Removed the alias" in run("delete houses@staging").stdout
    assert json.loads(run("prune houses --keep 2 --json").stdout) == {"name": "houses", "deleted": [2, 3]}
    assert run("delete houses --force").stdout == "Deleted 2 versions of houses, from 4 to 5.\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("promote houses", "as in houses@2"),
        ("promote houses@9", "no version 9"),
        ("promote houses@1 --alias 7", "not a number"),
        ("rollback houses --from-version 1", "is 2, not 1"),
        ("delete houses", "--force"),
        ("delete houses@2", "in use as 'live'"),
        ("prune houses --keep 0", "1 or more"),
        ("show ../houses", "not a model name"),
        ("list house", "Did you mean 'houses'?"),
    ],
)
def test_a_mistake_exits_2_and_changes_nothing(run, folder, line, message):
    fill(folder, 2)
    before = folder.state("houses")
    assert message in run(line, status=2).stderr
    assert folder.state("houses") == before


def test_a_version_in_use_names_every_alias_and_the_way_out(run, folder):
    fill(folder, 2)
    run("promote houses@1 --alias staging")
    assert "delete the alias, as houses@staging" in run("delete houses@1", 2).stderr
    run("promote houses@2 --alias canary")
    assert {"'live'", "'canary'"} <= set(run("delete houses@2", 2).stderr.replace(",", "").replace(".", "").split())


@pytest.mark.slow
def test_output_that_cannot_be_written_is_one_message(folder):
    fill(folder, 1)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "linserve", "list", "--store", folder.location]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr == "Error: The system refused a read or a write: [Errno 28] No space left on device.\n"


def test_python_trains_into_an_open_store_as_the_command_does(run, folder):
    card = linserve.train(X=[1, 2, 4, 5], y=[3, 5, 9, 12], name="line", store=folder).card
    assert json.loads(run("show line --json").stdout) == card.to_dict()
