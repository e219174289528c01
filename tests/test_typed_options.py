"""The keyword arguments that editors and type checkers see are the declared options.

Run this module as a script to rewrite options/keywords.py.
"""

import inspect as signatures
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from msgspec import inspect

import linserve
from linserve.options import EvaluateOptions, Options, Reading, fields_of
from linserve.options.comparing import CompareOptions

KEYWORDS = Path(__file__).parents[1] / "service/linserve/options/keywords.py"
HEAD = '''"""The options as typed keyword arguments, which editors complete and type checkers check.

`python -m tests.test_typed_options` writes this file from the declarations.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from linserve.model import Model
'''
DECLARATIONS = {"Reading": Reading, "Train": Options, "Evaluate": EvaluateOptions, "Compare": CompareOptions}
SCALARS = {inspect.StrType: "str", inspect.IntType: "int", inspect.FloatType: "float", inspect.BoolType: "bool"}
# Where Python passes more than the declared text.
WIDER = {
    "missing_values": "str | float | Iterable[str | float] | None",
    "sheet": "str | int | None",
    "positive": "str | float | bool | None",
    "like": '"str | Model | None"',
    "test_data": "Any",
}


def written(kind):
    if isinstance(kind, inspect.VarTupleType):
        return f"{written(kind.item_type)} | Iterable[{written(kind.item_type)}]"
    return SCALARS[type(kind)]


def annotation(field):
    if field.name in WIDER:
        return WIDER[field.name]
    words = [f'"{word}"' for word in sorted(field.words)]
    kinds = [written(kind) for kind in field.kinds if not isinstance(kind, inspect.LiteralType)]
    return " | ".join([*kinds, *[f"Literal[{', '.join(words)}]"] * bool(words), "None"])


def keywords_module():
    text = HEAD
    for name, declaration in DECLARATIONS.items():
        is_base = declaration is Reading
        text += f"\n\nclass {name}Keywords({'TypedDict' if is_base else 'ReadingKeywords'}, total=False):\n"
        for field in fields_of(declaration).values():
            if is_base or field.name not in fields_of(Reading):
                meaning = f'"""{field.description} Default: {field.default_text}."""'
                lines = textwrap.fill(meaning, 120, initial_indent="    ", subsequent_indent="    ")
                text += f"    {field.name}: {annotation(field)}\n{lines}\n"
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", KEYWORDS]
    return subprocess.run(ruff, input=text, text=True, capture_output=True, check=True).stdout


def test_the_keywords_are_the_declared_options():
    assert KEYWORDS.read_text() == keywords_module(), "Run python -m tests.test_typed_options"


@pytest.mark.parametrize("name", ["Train", "Evaluate", "Compare"])
def test_a_notebook_finds_every_option_in_the_signature(name):
    parameters = signatures.signature(getattr(linserve, name.lower())).parameters
    assert fields_of(DECLARATIONS[name]).keys() <= parameters.keys()


@pytest.mark.slow
def test_mypy_accepts_good_calls_and_finds_each_bad_one(tmp_path):
    good = [
        "model = linserve.train('a.csv', target='y', algorithm='ridge', alpha='auto', features=['a'], intercept=0)",
        "linserve.train('y ~ x', data='a.csv', like=model, missing_values=[-200, 'n/a']).coefficients().height",
        "linserve.evaluate(model, 'a.csv', positive=True).intervals",
    ]
    bad = [
        "linserve.train('a.csv', targett='y')",
        "linserve.train('a.csv', algorithm='rige')",
        "linserve.train('a.csv', alpha='high')",
        "linserve.evaluate(model, 'a.csv', alpha=1)",
        "linserve.trian",
    ]
    (tmp_path / "calls.py").write_text("\n".join(["import linserve", *good, *bad]))
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "calls.py"]
    lines = subprocess.run(mypy, text=True, capture_output=True, cwd=KEYWORDS.parents[3]).stdout.splitlines()
    faulty = {int(line.split(":")[1]) for line in lines if ": error:" in line}
    assert faulty == set(range(len(good) + 2, len(good) + len(bad) + 2)), lines


if __name__ == "__main__":
    KEYWORDS.write_text(keywords_module())
