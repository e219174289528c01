"""A recipe is a TOML file of training options plus `data`, with paths relative to the recipe."""

import glob
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linserve.errors import Invalid, Malformed, NotFound


@dataclass(frozen=True)
class Recipe:
    data: list[str]
    options: dict[str, Any]


def is_recipe(path: str) -> bool:
    return path.lower().endswith(".toml")


def read_recipe(path: Path) -> Recipe:
    try:
        options = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise NotFound(f"Cannot read the recipe {path}: {error.strerror}.", "unknown_file") from None
    except UnicodeDecodeError:
        raise Malformed(
            f"The recipe {path} is not UTF-8, which TOML requires. Save it as UTF-8.", "bad_recipe"
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise Malformed(f"The recipe {path} is not valid TOML: {error}.", "bad_recipe") from None
    is_needed = "data" in options or not options.get("from_feedback")
    data = _paths(path, "data", options.pop("data", None)) if is_needed else []
    if "test_data" in options:
        options["test_data"] = _paths(path, "test_data", options["test_data"])
    return Recipe(data, options)


def _paths(recipe: Path, key: str, value: object) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise Invalid(f'The recipe {recipe} needs {key} = "FILE", or a list of files or globs.', "bad_recipe")
    return [_beside(recipe, str(path)) for path in paths]


def _beside(recipe: Path, path: str) -> str:
    if "://" in path:
        return path
    literal = recipe.parent / path
    is_pattern = glob.has_magic(path) and not literal.exists()
    return str(Path(glob.escape(str(recipe.parent)), path) if is_pattern else literal)
