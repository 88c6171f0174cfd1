"""Every example runs in its quick mode."""

import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
WRITES = {
    "dask_cluster": ["dask-run/model_scores.json"],
    "myeloma_study": [
        "myeloma-run/model_scores.json",
        "myeloma-run/oncoprint.pdf",
        "myeloma-run/pfs_shap.pdf",
    ],
    "own_files": ["own-files-run/report.html"],
    "pancancer_study": ["pancancer-run/bootstrap.pdf", "pancancer-run/factor_1_top10.tsv"],
    "readme_figure": ["comparison.png"],
    "validated_signature": ["signature/report.html", "signature/formula.csv"],
    "saved_model": ["simulated-model.skops"],
}


def run(script, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(script), *map(str, arguments)])
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    if script.stem == "dask_cluster":  # its workers import the main module
        subprocess.run([sys.executable, script, "--quick"], check=True)
    else:
        run(script, monkeypatch, "--quick")
    printed = capfd.readouterr().out
    assert printed and "failed" not in printed
    for name in WRITES.get(script.stem, []):
        assert (tmp_path / name).stat().st_size > 0
    plt.close("all")
