"""A reader who searches the package for a class should find one."""

import ast
from collections import defaultdict
from pathlib import Path

import linserve

PACKAGE = Path(linserve.__file__).parent


def test_no_two_modules_define_a_class_of_the_same_name():
    homes = defaultdict(list)
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(PACKAGE)))
    assert homes["Model"] == ["model/model.py"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
