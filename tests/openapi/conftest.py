import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from linserve.cli import main
from tests.support.server import Server

RECIPES = Path(__file__).parents[2] / "models"


@pytest.fixture(scope="session")
def recipe_store(tmp_path_factory):
    """The models that the examples name."""
    store = tmp_path_factory.mktemp("recipes")
    recipes = [str(RECIPES / f"{name}.toml") for name in ("houses", "houses-area", "churn")]
    assert CliRunner().invoke(main, ["train", *recipes, "--store", str(store)]).exit_code == 0
    return store


@pytest.fixture(scope="module")
def server(recipe_store, tmp_path_factory):
    with Server(shutil.copytree(recipe_store, tmp_path_factory.mktemp("served") / "store")) as running:
        yield running
