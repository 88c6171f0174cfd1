"""Time the jobs that people wait for, beside release 0.2.0, taking turns.

python benchmarks/whole_jobs.py tcga_brca/ --endpoint pfi [--only compare predict]

The earlier release comes from the repository's history. Every job is a fresh process.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sksurvomics as sk

ROOT, RELEASE = Path(__file__).parents[1], "fcfb8a3"
PRESETS = ["auto", "multiview-cox", "linear-cox", "dlvpm", "deep-cox", "vae"]
FIT = """
import sys, time, warnings, sksurvomics as sk
warnings.simplefilter("ignore")
preset, cohort, endpoint, repeats = sys.argv[1:]
if cohort.isdigit():
    views = {"rna": ("count", 300), "cnv": ("continuous", 150), "mutation": ("binary", 50)}
    X, y = sk.make_cohort(int(cohort), views, random_state=0).to_xy("os")
else:
    X, y = sk.read_cohort(cohort).to_xy(endpoint)
model, times = sk.make_model(preset, 0).fit(X[:600], y[:600]), []
held = len(y) // 5
for _ in range(int(repeats)):
    start = time.perf_counter()
    model.fit(X[held:], y[held:])
    times.append(time.perf_counter() - start)
print(min(times), model.score(X[:held], y[:held]))
"""


class Release:
    """A copy of the source, with a folder to work in and its own cache of compiled loops."""

    def __init__(self, folder, commit=None):
        self.folder = folder
        if commit is None:
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / "sksurvomics", folder / "sksurvomics", ignore=ignored)
        else:
            archive = ["git", "archive", "--output", folder.with_suffix(".zip"), commit]
            subprocess.run([*archive, "sksurvomics"], cwd=ROOT, check=True)
            shutil.unpack_archive(folder.with_suffix(".zip"), folder)
        self.python("-m", "compileall", "-q", "sksurvomics")  # as an install does

    def python(self, *arguments, cache="cache"):
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        environment["NUMBA_CACHE_DIR"] = str(self.folder / cache)
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True)

    def command(self, *arguments, cache="cache"):
        for stale in "run", "empty":
            shutil.rmtree(self.folder / stale, ignore_errors=True)
        start = time.perf_counter()
        self.python("-m", "sksurvomics", *arguments, cache=cache)
        return [time.perf_counter() - start]

    def fit(self, *arguments):
        return list(map(float, self.python("-c", FIT, *arguments).split()))


def jobs(args, folder):
    """Yield each job's key, its name, the number of turns, and how a release runs it."""
    cohort, endpoint = args.cohort.resolve(), args.endpoint
    whole = sk.read_cohort(cohort)
    patient = whole.to_xy(endpoint, complete=True)[0].index[:1]
    sk.write_cohort(sk.Cohort({v: t.loc[patient] for v, t in whole.views.items()}), folder / "one")
    fit = "fit", cohort, "--endpoint", endpoint
    yield "fit", "`fit`, the first time", 5, lambda r: r.command(*fit, cache="empty")
    yield "fit", "`fit`, later", 5, lambda r: r.command(*fit)
    predict = "predict", "model.skops", folder / "one"
    yield "predict", "`predict`, one patient", 7, lambda r: r.command(*predict)
    compare = "compare", cohort, "--endpoint", endpoint
    yield "compare", "`compare`, with its report", 2, lambda r: r.command(*compare)
    for name in PRESETS:
        yield "presets", f"One fit of `{name}`", 5, lambda r, n=name: r.fit(n, cohort, endpoint, 3)
    tall = "linear-cox", 125_000, "os", 1
    yield "tall", "`linear-cox`, 100,000 × 500, simulated", 1, lambda r: r.fit(*tall)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--endpoint", default="os")
    parser.add_argument(
        "--only", nargs="+", choices=["fit", "predict", "compare", "presets", "tall"]
    )
    args = parser.parse_args()
    print("| Job | 0.2.0, s | Now, s | Speed-up | Held-out C: 0.2.0, now |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        releases = [Release(Path(name, "before"), RELEASE), Release(Path(name, "now"))]
        for release in releases:  # fills the cache, and saves a model
            release.command("compare", args.cohort.resolve(), "-e", args.endpoint, "--repeats", "1")
            release.command("fit", args.cohort.resolve(), "--endpoint", args.endpoint)
        for key, job, turns, measure in jobs(args, Path(name)):
            if args.only is None or key in args.only:
                before, now = np.median([[measure(r) for r in releases] for _ in range(turns)], 0)
                scores = f"{before[1]:.3f}, {now[1]:.3f}" if len(now) > 1 else ""
                cells = f"{before[0]:.2f} | {now[0]:.2f} | {before[0] / now[0]:.2f}× | {scores}"
                print(f"| {job} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
