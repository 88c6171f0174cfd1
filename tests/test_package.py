"""The built package, used from outside the checkout."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

CORE_ONLY = """
import sys
extras = "torch skorch matplotlib lifelines captum shap mudata pooch openpyxl dask jinja2"
for name in extras.split():
    sys.meta_path.insert(0, type("Absent", (), {"name": name, "find_spec": find_spec})())

import sksurvomics as sk
assert "installed" in sk.__file__, sk.__file__
X, y = sk.make_cohort(80, random_state=0).to_xy("os")
assert sk.make_model("clinical").fit(X, y).score(X, y) > 0.5
try:
    sk.make_model("dlvpm")
except ImportError as error:
    print(error)
"""
FIND_SPEC = """
def find_spec(self, name, *_):
    if name == self.name:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
"""


def test_distributions_hold_only_the_library_and_the_wheel_runs_without_extras(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as source:
        names = [Path(*Path(name).parts[1:]) for name in source.getnames()]
    assert {name.parts[0] for name in names if len(name.parts) > 1} == {"sksurvomics"}
    assert not {name.suffix for name in names} & {".csv", ".gz", ".json", ".skops", ".nbc", ".png"}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "sksurvomics/py.typed" in wheel.namelist()
        assert any(
            name.startswith("sksurvomics/report/") and ".html" in name for name in wheel.namelist()
        )
        wheel.extractall(tmp_path / "installed")

    # Files where the caches would go make the install and the home read-only, even for root.
    for folder in (tmp_path / "installed").glob("sksurvomics/**/"):
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    environment = os.environ | nowhere | {"PYTHONPATH": str(tmp_path / "installed")}
    program = [sys.executable, "-c", FIND_SPEC + CORE_ONLY]
    done = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "sksurvomics[neural]" in done.stdout, done.stderr
