"""Time `auto` on large simulated cohorts, each in a fresh process.

python benchmarks/biobank.py [--quick] [--only square tall growth] [--adelie PYTHON]

The features share 300 factors. The risk has a dense part, three strong features, the factors and
age. C is on 5,000 new patients.
"""

import argparse
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import fastest, run_elsewhere
from sksurv.linear_model import CoxnetSurvivalAnalysis

import sksurvomics as sk
from sksurvomics.cox import _posterior

N_TEST, N_FACTORS, N_FOLDS, N_PENALTIES, LAST_PENALTY = 5000, 300, 5, 20, 0.01
ADELIE = f"""
import os, time, numpy as np, adelie
t, event = map(np.fromfile, ["time", "event"])
X = np.asfortranarray(np.fromfile("X").reshape(len(t), -1))
start = time.perf_counter()
glm = adelie.glm.cox(start=np.zeros(len(t)), stop=t, status=event, tie_method="breslow")
options = dict(alpha=0.5, intercept=False, progress_bar=False, n_threads=os.cpu_count())
cv = adelie.cv_grpnet(X, glm, n_folds={N_FOLDS}, lmda_path_size={N_PENALTIES},
                      min_ratio={LAST_PENALTY}, seed=0, **options)
state = adelie.grpnet(X, glm, lmda_path=cv.lmdas[: cv.best_idx + 1], early_exit=False, **options)
print(time.perf_counter() - start)
state.betas.toarray()[-1].tofile("coefs")
"""


def simulate(n, p, seed):
    """Return float32 features, made in pieces so that the process holds them only once."""
    rng, order = np.random.default_rng(0), np.arange(1, N_FACTORS + 1)
    loadings = (0.5 * rng.normal(size=(N_FACTORS, p)) * order[:, None] ** -0.6).astype(np.float32)
    coef = np.append([0.2] * 3, rng.normal(0, 0.4 / np.sqrt(p), p - 3)).astype(np.float32)
    effects = 0.2 * rng.normal(size=N_FACTORS) * order**-0.7
    rng = np.random.default_rng(seed)
    Z, age = np.empty((p, n), np.float32).T, rng.normal(size=n)
    risk = 0.4 * age
    for start in range(0, n, 1000):
        part = Z[start : start + 1000]
        factors = rng.standard_normal((len(part), N_FACTORS), np.float32)
        part[:] = rng.standard_normal(part.shape, np.float32) + factors @ loadings
        risk[start : start + 1000] += part @ coef + factors @ effects
    X = pd.DataFrame(Z, columns=[f"rna__{j}" for j in range(p)], copy=False)
    X["clinical__age"] = age
    times, censored = rng.exponential(np.exp(-risk)), rng.exponential(1, n)
    return X, sk.make_outcome(times < censored, np.minimum(times, censored))


def fit_auto(n, p, exact=False):
    """Return the seconds, C, and the process's peak memory over the data's size."""
    sk.make_model("auto").fit(*simulate(600, 600, 1))  # imports and compiled loops are not the job
    if exact:
        _posterior.MAX_SIDE = _posterior._MAX_PRODUCT = np.inf
    X, y = simulate(n, p, 1)
    seconds, model = fastest(lambda: sk.make_model("auto").fit(X, y), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / (4 * n * p)
    return seconds, model.score(*simulate(N_TEST, p, 2)), peak


def gram_product(n, p):
    Z = np.random.default_rng(0).standard_normal((n, p), np.float32)
    return fastest(lambda: Z @ Z.T, 2)[0]


def for_peers(n, p):
    (X, y), (X_test, y_test) = simulate(n, p, 1), simulate(N_TEST, p, 2)
    mean, scale = X.mean(), X.std()
    return *(((part - mean) / scale).to_numpy(float) for part in (X, X_test)), y, y_test


def fit_coxnet(n, p):
    X, X_test, y, y_test = for_peers(n, p)
    y, start = np.array(y.tolist(), dtype=[("event", bool), ("time", float)]), time.perf_counter()
    path = CoxnetSurvivalAnalysis(l1_ratio=0.5, n_alphas=N_PENALTIES, alpha_min_ratio=LAST_PENALTY)
    alphas, scores = path.fit(X, y).alphas_, 0
    for fold in range(N_FOLDS):
        held = np.arange(n) % N_FOLDS == fold
        own = CoxnetSurvivalAnalysis(l1_ratio=0.5, alphas=alphas).fit(X[~held], y[~held])
        risks = (X[held] @ own.coef_).T
        scores += np.resize([sk.concordance_index(y[held], risk) for risk in risks], len(alphas))
    seconds = time.perf_counter() - start
    return seconds, sk.concordance_index(y_test, X_test @ path.coef_[:, np.argmax(scores)])


def fit_adelie(n, p, python):
    X, X_test, y, y_test = for_peers(n, p)
    seconds, coefs = run_elsewhere([str(Path(python).absolute()), "-c", ADELIE], X, y)
    return seconds, sk.concordance_index(y_test, X_test @ coefs[:, 0])


def parquet_to_fit(folder):
    """Return the peak memory that reading, `to_xy` and a fit add, over the data's size."""
    sk.make_model("auto").fit(*simulate(600, 600, 1))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    X, y = sk.read_cohort(folder).to_xy("os")
    peaks = [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]
    sk.make_model("auto").fit(X, y)
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return [(peak - before) * 1024 / (4 * X.size) for peak in peaks]


def write_parquet(n, p, folder):
    X, y = simulate(n, p, 1)
    X.index = pd.Index([f"P{i}" for i in range(n)], name="patient_id")
    for view in "rna", "clinical":
        table = X.filter(like=view).rename(columns=lambda name: name.replace("__", "_"))
        table.to_parquet(Path(folder, f"{view}.parquet"))
    outcomes = pd.DataFrame({"os_time": y["time"], "os_event": y["event"].astype(int)}, X.index)
    outcomes.to_parquet(Path(folder, "outcomes.parquet"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["square", "tall", "growth", "parquet"])
    parser.add_argument("--adelie", metavar="PYTHON", help="an interpreter that has adelie")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    shrink = 50 if args.quick else 1
    warnings.simplefilter("ignore")

    def fresh(function, n, p, *more):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(function, n // shrink, p // shrink, *more).result()

    if "square" in args.only:
        print("\n| Patients × features | `auto`, s | Gram products | C | The exact solver's C |")
        print("|---|---|---|---|---|")
        for n, p in (5000, 20_000), (14_000, 14_000):
            seconds, c_index, _ = fresh(fit_auto, n, p)
            exact = f"{fresh(fit_auto, n, p, True)[1]:.4f}" if n <= 5000 else "not run"
            cells = f"{seconds:.1f} | {seconds / fresh(gram_product, n, p):.1f} | {c_index:.4f}"
            print(f"| {n:,} × {p:,} | {cells} | {exact} |", flush=True)
    if "tall" in args.only:
        print("\n| 50,000 × 3,000 | Seconds | Times `auto`'s | C |\n|---|---|---|---|")
        ours, *_ = found = fresh(fit_auto, 50_000, 3000)
        results = {"`auto`": found, "Coxnet": fresh(fit_coxnet, 50_000, 3000)}
        if args.adelie:
            results["adelie"] = fresh(fit_adelie, 50_000, 3000, args.adelie)
        for name, (seconds, c_index, *_) in results.items():
            print(f"| {name} | {seconds:.1f} | {seconds / ours:.1f} | {c_index:.4f} |", flush=True)
    if "growth" in args.only:
        print("\n| Patients × 3,000 | `auto`, s | Per 10,000 patients | Peak memory ÷ data | C |")
        print("|---|---|---|---|---|")
        for n in 50_000, 150_000, 500_000:
            seconds, c_index, peak = fresh(fit_auto, n, 3000)
            cells = f"{seconds:.1f} | {seconds / n * 1e4:.2f} | {peak:.2f} | {c_index:.4f}"
            print(f"| {n:,} | {cells} |", flush=True)
    if "parquet" in args.only:
        print(
            "\n| Parquet files | Peak ÷ data, up to `to_xy` | With a fit of `auto` |\n|---|---|---|"
        )
        for n, p in (5000, 20_000), (100_000, 3000):
            with tempfile.TemporaryDirectory() as folder:
                fresh(write_parquet, n, p, folder)
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    peaks = pool.submit(parquet_to_fit, folder).result()
            print(f"| {n:,} × {p:,} | {peaks[0]:.2f} | {peaks[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
