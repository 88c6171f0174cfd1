"""Imports point down the layers."""

import ast
from pathlib import Path

import sksurvomics

PACKAGE = Path(sksurvomics.__file__).parent
LAYERS = [
    ["__main__", "cli", "report"],
    ["plotting", "inspection"],
    ["model_selection", "presets"],
    ["preprocessing", "representation", "heads"],
    ["nn", "cox", "metrics"],
    ["io", "datasets"],
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
# Cohort's MuData methods and Comparison.to_html are conveniences that import only when called.
ALLOWED = {("cohort", "io"), ("model_selection", "report")}


def test_no_module_imports_from_a_higher_layer():
    imports = set()
    for path in PACKAGE.rglob("*.py"):
        source = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sksurvomics."):
                imports.add((source, node.module.split(".")[1]))
    assert ("heads", "cox") in imports
    upward = {(a, b) for a, b in imports if DEPTH.get(b, len(LAYERS)) < DEPTH.get(a, len(LAYERS))}
    assert upward <= ALLOWED
