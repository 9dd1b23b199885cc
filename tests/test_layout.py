"""Imports run one way, also those inside functions and those for type checkers alone."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import bayesmf

PACKAGE = Path(bayesmf.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    package = ".".join(FILES[module].parent.relative_to(PACKAGE.parent).parts)
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            children = (f"{base}.{alias.name}" for alias in node.names)
            found |= {child if child in FILES else base for child in children}
    return found & FILES.keys()


def part_of(module):
    return ".".join(module.split(".")[:2])


def test_no_modules_import_one_another():
    order = list(TopologicalSorter({name: imports_of(name) for name in FILES}).static_order())
    assert order.index("bayesmf._native") < order.index("bayesmf._estimators.robust")


def test_no_packages_import_one_another():
    graph = TopologicalSorter()
    for name in FILES:
        graph.add(part_of(name), *{part_of(other) for other in imports_of(name)} - {part_of(name)})
    order = list(graph.static_order())
    layers = ["_native", "_sources", "_results", "_storage", "_estimators", "_cli"]
    assert sorted(layers, key=lambda name: order.index(f"bayesmf.{name}")) == layers


def test_few_files_lie_directly_in_the_package():
    assert len(list(PACKAGE.glob("*.py"))) <= 8


def test_the_cores_folders_include_one_way():
    source = Path(__file__).parents[1] / "cpp" / "src"
    layers = """support special data kernels factors likelihoods passes model priors result online
        fit methods apply stream impute"""
    level = {name: place for place, name in enumerate(layers.split())} | {"bayesmf": -1}
    upward = [
        (path.name, folder)
        for path in source.rglob("*.?pp")
        for folder in re.findall(r'#include "(\w+)/', path.read_text(encoding="utf-8"))
        if level[folder] > level[path.relative_to(source).parts[0]]
    ]
    assert upward == []
