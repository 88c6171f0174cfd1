"""Time the jobs that people wait for. Every job is a fresh process.

python benchmarks/whole_jobs.py tcga_brca/ --endpoint pfi [--only compare] [--beside COMMIT]

With --beside, the source of that commit takes turns with today's, which shows what got slower.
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

ROOT = Path(__file__).parents[1]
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
C_INDEX = """
import timeit, sksurvomics as sk
cohort = sk.make_cohort(20_000, {"rna": ("noise", 1)}, missing=0, random_state=0)
y, risk = cohort.to_xy("os")[1], cohort.true_risk.to_numpy()
score = lambda: sk.concordance_index(y, risk)
print(min(timeit.repeat(score, number=100, repeat=5)), score())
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

    def fit(self, *arguments, program=FIT):
        return list(map(float, self.python("-c", program, *arguments).split()))


def jobs(args, folder):
    """Yield each job's key, its name, the number of turns, and how a release runs it."""
    cohort, endpoint = args.cohort.resolve(), args.endpoint
    whole = sk.read_cohort(cohort)
    patient = whole.to_xy(endpoint, complete=True)[0].index[:1]
    sk.write_cohort(sk.Cohort({v: t.loc[patient] for v, t in whole.views.items()}), folder / "one")
    fit = "fit", cohort, "--endpoint", endpoint
    yield "fit", "`fit`, the first time", 3, lambda r: r.command(*fit, cache="empty")
    yield "fit", "`fit`, later", 3, lambda r: r.command(*fit)
    predict = "predict", "model.skops", folder / "one"
    yield "predict", "`predict`, one patient", 5, lambda r: r.command(*predict)
    compare = "compare", cohort, "--endpoint", endpoint
    yield "compare", "`compare`, with its report", 2, lambda r: r.command(*compare)
    for name in PRESETS:
        yield "presets", f"One fit of `{name}`", 3, lambda r, n=name: r.fit(n, cohort, endpoint, 3)
    tall = "linear-cox", 125_000, "os", 1
    yield "tall", "`linear-cox`, 100,000 × 500, simulated", 1, lambda r: r.fit(*tall)
    if args.beside:
        yield "c", "100 C-indices of 20,000 simulated patients", 3, lambda r: r.fit(program=C_INDEX)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--endpoint", default="os")
    parser.add_argument(
        "--only", nargs="+", choices=["fit", "predict", "compare", "presets", "tall", "c"]
    )
    parser.add_argument("--beside", metavar="COMMIT")
    args = parser.parse_args()
    titles = ["Job", "Seconds", "C"]
    if args.beside:
        titles += [f"Seconds at {args.beside}", "Its C", "Speed-up"]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    with tempfile.TemporaryDirectory() as name:
        releases = [Release(Path(name, "now"))]
        if args.beside:
            releases.append(Release(Path(name, "before"), args.beside))
        for release in releases:  # fills the cache, and saves a model
            release.command("compare", args.cohort.resolve(), "-e", args.endpoint, "--repeats", "1")
            release.command("fit", args.cohort.resolve(), "--endpoint", args.endpoint)
        for key, job, turns, measure in jobs(args, Path(name)):
            if args.only is None or key in args.only:
                found = np.median([[measure(r) for r in releases] for _ in range(turns)], 0)
                cells = [job]
                for seconds, *c_index in found:
                    cells += [f"{seconds:.2f}", f"{c_index[0]:.3f}" if c_index else ""]
                cells += [f"{before / found[0, 0]:.2f}×" for before in found[1:, 0]]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
