"""Imports point down the layers, through exports, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import sksurvomics

PACKAGE = Path(sksurvomics.__file__).parent
LAYERS = [
    ["__main__", "cli"],
    ["report"],
    ["plotting"],
    ["inspection"],
    ["evaluation"],
    ["transfer"],
    ["model_selection", "presets"],
    ["preprocessing", "representation", "heads"],
    ["nn", "cox", "metrics"],
    ["io", "datasets"],
    ["core"],
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports():
    """Yield (importer, module, name) for every import of ours, those inside functions included."""
    for importer, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((importer, a.name, None) for a in node.names if a.name in FILES)
            elif isinstance(node, ast.ImportFrom) and node.module in FILES:
                for alias in node.names:
                    inner = f"{node.module}.{alias.name}"
                    yield (
                        (importer, inner, None)
                        if inner in FILES
                        else (importer, node.module, alias.name)
                    )


IMPORTS = [found for found in imports() if found[1] != "sksurvomics"]


def package(module):
    return module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]


def test_no_module_imports_from_a_higher_layer():
    edges = {(importer.split(".")[1], module.split(".")[1]) for importer, module, _ in IMPORTS}
    assert ("heads", "cox") in edges
    assert {(a, b) for a, b in edges if DEPTH[b] < DEPTH[a]} == set()


def test_no_files_import_each_other_in_a_circle():
    graph = {
        name: {module for importer, module, _ in IMPORTS if importer == name} for name in FILES
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_a_package_uses_only_what_another_exports():
    def is_exported(importer, module, name):
        private = next((part for part in module.split(".") if part.startswith("_")), None)
        if private:
            owner = module.partition(f".{private}")[0]
            return f"{package(importer)}.".startswith(f"{owner}.")
        if name is None or package(importer) == package(module):
            return True
        if FILES[module].name == "__init__.py":
            return name in import_module(module).__all__
        return not name.startswith("_")

    assert [found for found in IMPORTS if not is_exported(*found)] == []
