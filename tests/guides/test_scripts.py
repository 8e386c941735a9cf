"""The benchmarks and the manual's scripts are too slow to run, so this checks their imports."""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("docs/scripts/*.py")])


def parsed(path):
    return ast.parse(path.read_text("utf-8"))


def defined_names(path):
    """Read from the source, since a script may import a library that the tests lack."""
    names = set()
    for node in parsed(path).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign):
            names |= {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
    return names


def exists(script, module, name):
    sibling = script.with_name(f"{module}.py")
    if sibling.exists():
        return name in defined_names(sibling)
    if ("torch" in module and not find_spec("torch")) or not module.startswith("nadekit"):
        return True
    return hasattr(import_module(module), name) or find_spec(f"{module}.{name}")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda it: it.name)
def test_a_script_imports_only_names_that_exist(script):
    imports = [it for it in ast.walk(parsed(script)) if isinstance(it, ast.ImportFrom)]
    wanted = [(node.module, it.name) for node in imports for it in node.names]
    assert [it for it in wanted if not exists(script, *it)] == []
