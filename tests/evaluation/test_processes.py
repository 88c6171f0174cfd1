import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info

from sksurvomics import Comparison, PenalizedCox, ViewScaler, compare


def after(function):
    return make_pipeline(FunctionTransformer(function), ViewScaler(), PenalizedCox())


def test_processes_give_the_same_numbers(xy, assert_same):
    (X, y), parent = xy, os.getpid()

    def check_worker(X):
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert os.getpid() == parent or joblib.effective_n_jobs(-1) == 1
        return X

    search = GridSearchCV(after(check_worker), {"penalizedcox__alpha": [0.1, 1]}, cv=2)
    serial = compare({"m": search}, X, y, cv=3)
    assert_same(compare({"m": search.set_params(n_jobs=2)}, X, y, cv=3, n_jobs=2), serial)
    assert serial.failures.empty


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_all_tasks_map_one_copy_of_x(xy, tmp_path):
    wide = np.random.default_rng(0).normal(size=(150, 2000)).astype(np.float32)
    X = (
        pd.DataFrame(wide, xy[0].index)
        .add_prefix("rna__")
        .assign(clinical__sex=xy[0].clinical__sex)
    )

    def note_mapped_files(X):
        mapped = re.findall(r"\S*joblib_memmapping\S*", Path("/proc/self/maps").read_text())
        with open(tmp_path / "mapped", "a") as log:
            print(*set(mapped) or ["none"], file=log)
        return X.iloc[:, :3]

    compare({"m": after(note_mapped_files)}, X, xy[1], cv=4, n_jobs=2)
    files = (tmp_path / "mapped").read_text().split()
    assert len(files) >= 4 and len(set(files)) == 1 and files[0] != "none"


def test_dask_with_a_lost_worker_and_no_shared_folder(xy, tmp_path, monkeypatch, assert_same):
    parent, died = os.getpid(), tmp_path / "died"

    def die_once(X):
        if os.getpid() != parent and not died.exists():
            died.touch()
            os._exit(1)
        return X

    models = {"m": after(die_once)}
    for name in "caller", "workers":
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "workers")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    # One worker, so that the one lost is sure to hold the only copy of the data.
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        client.run(os.chdir, tmp_path / "workers")
        monkeypatch.chdir(tmp_path / "caller")
        with joblib.parallel_config(backend="dask"):
            result = compare(models, *xy, cv=3, output="run")
    assert died.exists() and not any((tmp_path / "workers").iterdir())
    assert_same(result, compare(models, *xy, cv=3))
    assert_same(result, Comparison.load("run"))


def test_a_worker_that_dies_is_replaced_and_only_a_deadly_fit_fails(omics, tmp_path):
    parent = os.getpid()

    def die_without_the_first_patient(X):
        if os.getpid() != parent and len(X) > 50 and "SIM-00000" not in X.index:
            os._exit(1)
        return X

    models = {"bad": after(die_without_the_first_patient), "good": PenalizedCox()}
    with (
        pytest.warns(UserWarning, match="A worker process died, so its fits are run again"),
        pytest.warns(FitFailedWarning, match="'bad' failed in 1 of 3 folds.*too little memory"),
    ):
        result = compare(models, *omics, cv=3, n_jobs=2, output=tmp_path)
    assert result.summary.c_index["good"] == compare(models, *omics, cv=3).summary.c_index["good"]


ORPHANS = """
import os, signal, time
from sksurvomics.evaluation import run_tasks

def work(parent, task):
    print(os.getpid(), flush=True)
    os.kill(parent, signal.SIGKILL)
    time.sleep(200)

list(run_tasks(work, os.getpid(), [0], 2))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_workers_end_with_a_killed_parent():
    # The workers hold the pipe, so it closes only when the busy and the idle one are both gone.
    done = subprocess.run([sys.executable, "-c", ORPHANS], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL and done.stdout.strip().isdigit()


SCRIPT = """
import os, signal
from pathlib import Path
from sksurvomics import PenalizedCox, ViewScaler, compare, make_cohort
from sklearn.pipeline import make_pipeline

class Mortal(PenalizedCox):
    def fit(self, X, y):
        if len(list(Path("run").rglob("*_fold*.json"))) >= int(os.environ["SURVIVES"]):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X, y)

X, y = make_cohort(80, {"rna": ("count", 5)}, random_state=0).to_xy("os")
models = {"m": make_pipeline(ViewScaler(), Mortal())}
result = compare(models, X, y, cv=3, output="run")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes_in_another_process(tmp_path, monkeypatch, assert_same):
    monkeypatch.chdir(tmp_path)
    killed = subprocess.run([sys.executable, "-c", SCRIPT], env={**os.environ, "SURVIVES": "4"})
    assert killed.returncode == -signal.SIGKILL
    kept = {path: path.stat().st_mtime_ns for path in Path("run").rglob("*_fold*.json")}
    assert len(kept) == 6

    monkeypatch.setenv("SURVIVES", "99")
    exec(SCRIPT, names := {"__name__": "__main__"})
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert_same(names["result"], compare(names["models"], names["X"], names["y"], cv=3))
