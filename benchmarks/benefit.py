"""Who benefits from a treatment: the ranking beside R's grf, and the level and power of the test.

The trials are simulated, on the scaled RNA and the ages of one cohort, or of a simulated one.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import _cohorts
import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import sksurvomics as sk
from sksurvomics.core.outcome import as_outcome
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation._benefit import variation_test
from sksurvomics.heads import check_randomised

N, HORIZON = 600, 1.5
MODIFIERS = {
    "Many genes": lambda genes, rng: genes @ rng.normal(size=genes.shape[1]),
    "One gene": lambda genes, rng: genes[:, rng.integers(genes.shape[1])],
    "A threshold": lambda genes, rng: above(genes[:, rng.integers(genes.shape[1])]),
}
NULLS = {
    "Plain": {},
    "Strong average effect": {"effect": -1.2},
    "Strong prognostic omics": {"omics": 1.2, "effect": -0.7},
    "Curved clinical risk": {"curve": 0.5, "effect": -0.7},
    "2:1 allocation": {"share": 2 / 3, "effect": -0.7},
    "Sparse mutations": {"sparse": True},
    "Censoring differs by arm": {"follow_up": 0.4},
    "60 events": {"n": 90},
}
# grf's test ranks one half of the training patients by a forest of the other half.
GRF = """
suppressMessages(library(grf))
fit <- function(rows) causal_survival_forest(rows[, -(1:3)], rows[, 1], rows[, 3], rows[, 2],
  W.hat = 0.5, horizon = %g, num.trees = 500, num.threads = 1, seed = 0)
gains <- function(forest, rows) predict(forest, rows[, -(1:3)], num.threads = 1)$predictions
set.seed(0)
for (file in sort(list.files())) {
  table <- matrix(readBin(file, "double", file.size(file) / 8), 2 * %d, byrow = TRUE)
  train <- table[1:(nrow(table) / 2), ]; half <- 1:(nrow(train) / 2)
  seconds <- system.time(forest <- fit(train))
  ranks <- gains(fit(train[half, ]), train[-half, ])
  rate <- rank_average_treatment_effect(fit(train[-half, ]), ranks)
  pvalue <- pnorm(rate$estimate / rate$std.err, lower.tail = FALSE)
  cat(seconds[[1]] + seconds[[2]], pvalue, gains(forest, table[-(1:nrow(train)), ]), "\\n")
}
"""


def above(values):
    return (values > np.median(values)).astype(float)


def standard(values):
    return (values - values.mean()) / values.std()


def simulate(
    rng,
    source,
    n,
    modifier=None,
    effect=-0.3,
    omics=0.5,
    curve=0,
    share=0.5,
    sparse=False,
    follow_up=1,
):
    """Return X, y, and each patient's true gain in restricted mean survival."""
    rows = rng.permutation(len(source[0]))[:n]
    genes, age = source[0][rows], source[1][rows]
    if sparse:
        genes = 1.0 * (rng.random(genes.shape) < rng.uniform(0.01, 0.1, genes.shape[1]))
    risk = omics * standard(genes @ rng.normal(size=genes.shape[1])) + 0.4 * age + curve * age**2
    ratio = effect + (0.5 * standard(modifier(genes, rng)) if modifier else 0)
    hazards, arm = np.exp([risk - ratio / 2, risk + ratio / 2]), 1 * (rng.random(n) < share)
    death = rng.exponential(1 / hazards[arm, np.arange(n)])
    end = rng.uniform(0, 3, n) * np.where(arm, follow_up, 1)
    X = pd.DataFrame(genes, dtype=np.float32).add_prefix("rna__g")
    X = X.assign(clinical__age=age, clinical__arm=arm)
    means = (1 - np.exp(-HORIZON * hazards)) / hazards
    return X, sk.make_outcome(death < end, np.minimum(death, end)), means[1] - means[0]


def ours(X, y):
    """Return the CPU seconds of the fit, the test's p-value, and the new patients' gains."""
    start = time.process_time()
    model = sk.BenefitCox("arm", 0).fit(X[:N], y[:N])
    seconds = time.process_time() - start
    return [seconds, pvalue(X[:N], y[:N]), *model.predict_benefit(X[N:], HORIZON)]


def grf(trials, rscript):
    """Return the same for each trial."""
    with tempfile.TemporaryDirectory() as folder:
        for k, (X, y, _) in enumerate(trials):
            columns = y["time"], y["event"], X.clinical__arm, X.drop(columns="clinical__arm")
            np.column_stack(columns).astype(float).tofile(Path(folder, f"{k:05}"))
        text = subprocess.check_output([rscript, "-e", GRF % (HORIZON, N)], cwd=folder, text=True)
    return np.loadtxt(text.splitlines(), ndmin=2)


def pvalue(X, y):
    """Return the p-value of treatment_benefit, without its cross-fit; NaN if it refuses."""
    scaled = sk.ViewScaler().fit_transform(X.drop(columns="clinical__arm"))
    arm = X.clinical__arm.to_numpy()
    try:
        check_randomised(scaled, arm)
    except ValueError:
        return np.nan
    return variation_test(parse_views(scaled), as_outcome(y), arm, 0).pvalue["all"]


def summary(fits, trials):
    pairs = [(fit[2:], trial[2][N:]) for fit, trial in zip(fits, trials, strict=True)]
    return {
        "Ranking": np.mean([spearmanr(*pair)[0] for pair in pairs]),
        "Error": np.mean([np.sqrt(np.mean(np.subtract(*pair) ** 2)) for pair in pairs]),
        "Power": np.mean([fit[1] < 0.05 for fit in fits]),
        "CPU s": np.median([fit[0] for fit in fits]),
    }


def ranking(source, runs, shared, rscript):
    rows = {}
    for name, modifier in MODIFIERS.items():
        rng = np.random.default_rng(0)
        trials = [simulate(rng, source, 2 * N, modifier) for _ in range(runs)]
        fits = [ours(X, y) for X, y, _ in trials]
        rows[f"{name}: ours, {runs} trials"] = summary(fits, trials)
        if rscript:
            first = trials[:shared]
            rows[f"{name}: ours, the first {shared}"] = summary(fits[:shared], first)
            rows[f"{name}: grf, the first {shared}"] = summary(grf(first, rscript), first)
    table = pd.DataFrame(rows).T
    _cohorts.print_table(f"Trials of {N} patients, and {N} more to rank", table, 2)


def level(source, runs):
    table = pd.DataFrame(index=list(NULLS))
    for name, options in NULLS.items():
        rng, narrow = np.random.default_rng(0), (source[0][:, :200], source[1])
        trials = (simulate(rng, narrow, **{"n": 400} | options)[:2] for _ in range(runs))
        pvalues = np.array([pvalue(*trial) for trial in trials])
        table.loc[name, "Rejected"] = np.mean(pvalues < 0.05)
        table.loc[name, "Refused as not randomised"] = np.isnan(pvalues).mean()
    _cohorts.print_table(f"True nulls rejected at 0.05, in {runs} trials each", table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", nargs="?", help="with RNA and age for 1,200 patients")
    parser.add_argument("--rscript", help="of an R that has grf, such as conda-forge's r-grf")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--grf-runs", type=int, default=20)
    parser.add_argument("--null-runs", type=int, default=500)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    simulated = {"views": {"rna": ("count", 500)}, "missing": 0, "random_state": 0}
    cohort = sk.read_cohort(args.cohort) if args.cohort else sk.make_cohort(2 * N, **simulated)
    X = cohort.to_xy("os", views=["rna", "clinical"], complete=True)[0]
    genes = sk.ViewScaler().fit_transform(X.filter(like="rna__")).to_numpy(float)
    source = genes, standard(X.filter(like="clinical__age").iloc[:, 0]).fillna(0).to_numpy()
    ranking(source, args.runs, args.grf_runs, args.rscript)
    level(source, args.null_runs)


if __name__ == "__main__":
    main()
