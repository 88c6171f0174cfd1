import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import sksurvomics
from sksurvomics.presets import NEURAL_PRESETS, PRESETS, make_model

MISTAKES = {
    "No such command": ["compair"],
    "No such option": ["compare", ".", "--fold-count", "3"],
    "Missing argument": ["describe"],
    "no folder, file or dataset 'glioma/'": ["compare", "glioma/"],
    "Did you mean 'dlvpm'": ["compare", ".", "--models", "auto,dlvmp"],
    "Unknown preset 'forest'": ["fit", ".", "--model", "forest"],
    "--folds": ["compare", ".", "--folds", "1"],
    "--jobs must": ["demo", "--jobs", "0"],
    "not both": ["compare", ".", "--jobs", "2", "--scheduler", "inproc://unused"],
    "'1 decade' is not a time": ["compare", ".", "--times", "1y,1 decade"],
    "no model file": ["predict", "model.skops", "."],
    "--status-codes takes": ["describe", ".", "--status-codes", "1=dead"],
    "--patients-in takes": ["describe", ".", "--patients-in", "top"],
    "--define-endpoint takes": ["describe", ".", "--define-endpoint", "os"],
    "is the cohort itself": ["compare", ".", "--output", "."],
    "Unknown --encoding": ["describe", ".", "--encoding", "excel"],
    "is a folder": ["fit", ".", "--output", "."],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_nothing(run, tmp_path, message):
    code, out, err = run(*MISTAKES[message])
    assert (code, out) == (2, "") and not any(tmp_path.iterdir())
    assert err.startswith("error: ") and message in err and err.count("\n") == 1


def test_help_and_mistakes_import_nothing_heavy(tmp_path):
    commands = ["describe", "compare", "fit", "predict", "demo"]
    cases = [[], ["--version"], *([name, "--help"] for name in commands), *MISTAKES.values()]
    code = (
        "import json, sys; from sksurvomics.cli import main;"
        "codes = [main(case) for case in json.loads(sys.argv[1])];"
        "assert codes[:7] == [0] * 7 and set(codes[7:]) == {2}, codes;"
        "assert not {'numpy', 'pandas', 'sklearn', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, json.dumps(cases)], cwd=tmp_path, check=True)


def test_the_module_is_the_command():
    command = [sys.executable, "-m", "sksurvomics"]
    done = subprocess.run([*command, "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"sksurvomics {sksurvomics.__version__}\n")
    assert subprocess.run([*command, "--nonsense"], capture_output=True).returncode == 2


def test_every_dataset_name_passes_the_quick_check(run, study, monkeypatch):
    from sksurvomics.datasets import DATASETS

    for name in DATASETS:
        monkeypatch.setitem(DATASETS, name, lambda: study)
        assert run("describe", name).out.startswith(f"{name}: 120 patients")


def test_missing_extras_are_named_before_any_work(run, folder, tmp_path, monkeypatch):
    def without(name):
        return None if name in ("torch", "matplotlib") else find_spec(name)

    monkeypatch.setattr("sksurvomics.cli._checks.find_spec", without)
    code, _, err = run("compare", folder, "-m", "vae")
    assert code == 1 and 'pip install "sksurvomics[neural,plot]"' in err
    assert not any(tmp_path.iterdir())
    assert "sksurvomics[neural]" in run("fit", folder, "-m", "dlvpm").err


@pytest.mark.parametrize("name", PRESETS)
def test_only_presets_with_a_network_ask_for_torch(name):
    has_network = any(hasattr(step, "max_epochs") for step in make_model(name))
    assert (name in NEURAL_PRESETS) == has_network


def test_no_input_is_overwritten(run, folder, tmp_path):
    shutil.copytree(folder, "study")
    (tmp_path / "report.html").write_text("mine")
    assert run("fit", "study", "-m", "clinical").code == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for arguments in [
        ["fit", "study", "-o", "study/rna.csv"],
        ["compare", "study", "-o", "study/"],
        ["compare", "study", "-o", "."],
        ["compare", "study", "-o", "study/rna.csv/run"],
        ["predict", "model.skops", "study", "-o", "model.skops"],
        ["predict", "model.skops", "study", "-o", "study/risk.csv"],
        ["predict", "model.skops", folder, "-o", "study/outcome.csv"],
    ]:
        assert run(*arguments).code == 2
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (ValueError("two\nlines \x1b[2J"), 1, "error: two lines \\x1b[2J"),
        (PermissionError(13, "Permission denied", "a.csv"), 1, "error: Permission denied: a.csv"),
        (KeyError("x"), 1, "error: KeyError: 'x' (Set SKSURVOMICS_TRACEBACK=1 to see where.)"),
    ],
)
def test_failures_have_no_traceback(run, monkeypatch, error, code, line):
    def fail(*args, **kwargs):
        raise error

    monkeypatch.setattr("sksurvomics.io.open_cohort", fail)
    assert run("describe", ".") == (code, "", f"{line}\n")
