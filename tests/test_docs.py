"""The manual builds, and its code and the docstrings' examples run."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sksurvomics

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)  # so that its classes pickle
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        exec(compile(block, str(page), "exec"), vars(module))
    plt.close("all")


@pytest.mark.filterwarnings("ignore")
def test_docstring_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [m.name for m in pkgutil.walk_packages(sksurvomics.__path__, "sksurvomics.")]
    results = [
        doctest.testmod(importlib.import_module(name)) for name in names if "__main__" not in name
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 50


def test_manual_builds_without_warnings_and_covers_every_public_name(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "sphinx", "-qW", "--keep-going", ROOT / "docs", tmp_path], check=True
    )
    reference = "".join(page.read_text() for page in (tmp_path / "api").glob("*.html"))
    assert [
        name for name in sksurvomics.__all__ if f'id="sksurvomics.{name}"' not in reference
    ] == []
