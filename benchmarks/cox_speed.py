"""Time the Cox solvers against their peers on simulated data, with the quality of each result.

python benchmarks/cox_speed.py [--quick] [--only ridge path wide] [--adelie PYTHON]

glmnet runs if Rscript has it. adelie needs NumPy 1, so it runs in the interpreter given. Both
time themselves in their own process, after loading the data.
"""

import argparse
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
from _timing import fastest, run_elsewhere
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

from sksurvomics import PenalizedCox, ViewScaler, cox_path, make_cohort
from sksurvomics.core.outcome import as_outcome
from sksurvomics.cox import PartialLikelihood

GLMNET = """
suppressMessages({library(glmnet); library(survival)})
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- Surv(read("time"), read("event")); x <- t(matrix(read("X"), ncol = nrow(y)))
glmnet.control(fdev = 0, devmax = 1)
fit <- function() glmnet(x, y, family = "cox", alpha = 0.5, lambda = read("alphas"),
                         standardize = FALSE)
cat(min(replicate(3, system.time(path <<- fit())[["elapsed"]])))
writeBin(as.vector(as.matrix(path$beta)), "coefs")
"""
ADELIE = """
import os, time, numpy as np, adelie
t, event, alphas = map(np.fromfile, ["time", "event", "alphas"])
X = np.asfortranarray(np.fromfile("X").reshape(len(t), -1))
times = []
for threads in [1, 1, 1, os.cpu_count()]:
    start = time.perf_counter()
    glm = adelie.glm.cox(start=np.zeros(len(t)), stop=t, status=event, tie_method="breslow")
    state = adelie.grpnet(X, glm, alpha=0.5, lmda_path=alphas, intercept=False, early_exit=False,
                          progress_bar=False, n_threads=threads)
    times.append(time.perf_counter() - start)
state.betas.toarray().tofile("coefs")
print(min(times))
"""


def simulate(n, p):
    """Standardised features with ten true effects, untied times and 30% censoring."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    times = rng.exponential(np.exp(-X[:, :10] @ rng.choice([-0.4, 0.4], 10)))
    return X, Surv.from_arrays(rng.random(n) < 0.7, times)


def row(job, peer, ours, theirs, quality):
    print(
        f"| {job} | {peer} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f}× | {quality} |",
        flush=True,
    )


def ridge(n, p):
    X, y = simulate(n, p)
    ours, model = fastest(lambda: PenalizedCox(0.1).fit(X, y))
    peer = CoxPHSurvivalAnalysis(alpha=0.1 * n, ties="efron")
    theirs, _ = fastest(lambda: peer.fit(X, y), 3 if p < n else 1)
    gap = np.abs(model.coef_ - peer.coef_).max()
    row(
        f"Ridge, {n:,} × {p:,}",
        "scikit-survival CoxPH",
        ours,
        theirs,
        f"coefficients within {gap:.0e}",
    )


def path(n, p, adelie):
    X, y = simulate(n, p)
    sets = PartialLikelihood(as_outcome(y), ties="breslow")

    def objectives(coefs):
        penalty = 0.5 * np.abs(coefs).sum(axis=0) + 0.25 * (coefs**2).sum(axis=0)
        return (
            np.array([sets.at(risk).loss / n for risk in (X @ coefs).T])
            + alphas[: len(penalty)] * penalty
        )

    alphas, _ = cox_path(X, y, None, 0.5, "breslow", False)
    ours, (_, coefs) = fastest(lambda: cox_path(X, y, alphas, 0.5, "breslow", False))
    coxnet = CoxnetSurvivalAnalysis(l1_ratio=0.5, alphas=alphas)
    peers = {"scikit-survival Coxnet": fastest(lambda: coxnet.fit(X, y).coef_, 3)}
    probe = ["Rscript", "-e", "library(glmnet)"]
    if shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode:
        peers["glmnet"] = run_elsewhere(["Rscript", "-e", GLMNET], X, y, alphas=alphas)
    if adelie:
        peers["adelie"] = run_elsewhere(
            [str(Path(adelie).absolute()), "-c", ADELIE], X, y, alphas=alphas
        )
    for name, result in peers.items():
        if result:
            excess = objectives(coefs[:, : result[1].shape[1]]) - objectives(result[1])
            quality = f"objective minus theirs: {excess.min():.0e} to {excess.max():.0e}"
            quality += f", at {len(excess)} penalties"
            row(f"Elastic-net path, {n:,} × {p:,}", name, ours, result[0], quality)


def wide(n, p):
    for kind in "continuous", "count":
        X, y = make_cohort(n, {"rna": (kind, p)}, missing=0, random_state=0).to_xy("os")
        model = make_pipeline(ViewScaler(), PenalizedCox())
        ours, _ = fastest(lambda: model.fit(X, y))  # noqa: B023
        Z = X.iloc[:, :p].to_numpy("float32")
        theirs, _ = fastest(lambda: Z @ Z.T)  # noqa: B023
        job = f"ViewScaler and ridge, {n:,} × {p:,}, {kind}"
        row(job, "one float32 Gram product", ours, theirs, f"takes {ours / theirs:.1f} products")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", default=["ridge", "path", "wide"])
    parser.add_argument("--adelie", metavar="PYTHON", help="an interpreter that has adelie")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message="all coefficients are zero")
    shrink = 10 if args.quick else 1
    print("| Job | Peer | Ours, s | Peer, s | Speed-up | Result |\n|---|---|---|---|---|---|")
    if "ridge" in args.only:
        ridge(5000 // shrink, 100 // shrink)
        ridge(500 // shrink, 2000 // shrink)
    if "path" in args.only:
        path(500 // shrink, 20_000 // shrink, args.adelie)
    if "wide" in args.only:
        wide(1000 // shrink, 60_000 // shrink)


if __name__ == "__main__":
    main()
