"""Each folder imports only from those below it, and no folders import each other in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ["base", "data", "learn", "encode", "learners", "compose", "model", "eval"]
REPLAY = ["source", "output", "driver"]
PACKAGE = [
    *("_core", "_registry", "inputs", "estimator", "learners", "oco"),
    *("models", "reports", "runs", "cli", "__main__"),
]


def rust_imports(source):
    """Each module path, with each path that it names."""
    for file in source.rglob("*.rs"):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts)
        module = module[:-1] if module[-1] in ("mod", "lib") else module
        code = re.sub(r"//.*", "", file.read_text()).partition("mod tests {")[0]
        for start, path, group in re.findall(
            r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^;]*\})", code
        ):
            base = () if start == "crate::" else module[: -start.count("super")]
            for name in re.findall(r"[\w:]+", group):
                yield module, (*base, *(path + name).split("::"))


def python_imports(source):
    for file in source.rglob("*.py"):
        module = file.relative_to(source).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level and module != ("__init__",):
                base = (*module[: -node.level], *(node.module or "").split("."))
                for alias in node.names:
                    yield module, (*filter(None, base), alias.name)


TREES = {
    "core": (ROOT / "rust/core/src", rust_imports, CORE),
    "replay": (ROOT / "rust/replay/src", rust_imports, REPLAY),
    "python": (ROOT / "python/onepass", python_imports, PACKAGE),
}


@pytest.mark.parametrize("tree", TREES)
def test_no_import_points_upward(tree):
    source, imports, layers = TREES[tree]
    folders = {path.name for path in source.iterdir() if path.is_dir()} - {"__pycache__"}
    assert folders <= set(layers), "give the new folder its place among the layers"
    pairs = {(own[0], used[0]) for own, used in imports(source) if own and used[0] in layers}
    assert len(pairs) >= len(layers)
    assert [(own, used) for own, used in pairs if layers.index(used) > layers.index(own)] == []


@pytest.mark.parametrize("tree", TREES)
def test_sibling_folders_form_no_circle(tree):
    source, imports, _ = TREES[tree]
    graph = TopologicalSorter()
    for own, used in imports(source):
        depth = next((at for at, (a, b) in enumerate(zip(own, used, strict=False)) if a != b), None)
        if depth is not None:
            sides = [source.joinpath(*path[: depth + 1]) for path in (own, used)]
            if all(side.is_dir() for side in sides):
                graph.add(*sides)
    assert list(graph.static_order())
