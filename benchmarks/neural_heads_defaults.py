"""Score the defaults of DeepCox and VAECox on real cohorts and on two simulations.

python benchmarks/neural_heads_defaults.py COHORTS [--quick] [--set max_epochs=60 lr=3e-4]

COHORTS holds one folder per cohort. Each gets five folds, stratified on the event, over the
patients with a positive time. --set changes both heads, to compare a setting with the default.
"""

import argparse
import ast
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import sksurvomics as sk

ENDPOINTS = {
    "tcga_gbmlgg": "os",
    "tcga_kirc": "os",
    "tcga_brca": "pfi",
    "tcga_luad": "os",
    "tcga_blca": "os",
    "tcga_lihc": "os",
    "metabric": "os",
}
HEADS = ("deep-cox", "vae")
N_TRAIN, N_TEST = 600, 1500


def build(name, seed, changes):
    model = sk.make_model(name, random_state=seed)
    model[-1].set_params(**changes)
    return model


def score_fold(X, y, train, test, seed, changes):
    X_train, X_test, y_train, y_test = X.iloc[train], X.iloc[test], y[train], y[test]
    times = np.linspace(*np.quantile(y["time"], [0.1, 0.8]), 25)
    steps, survival = kaplan_meier_estimator(y_train["event"], y_train["time"])
    pooled = np.append(1, survival)[np.searchsorted(steps, times, side="right")]
    pooled_brier = sk.integrated_brier_score(y_test, np.tile(pooled, (len(test), 1)), times)
    row = {("C", "clinical"): sk.make_model("clinical").fit(X_train, y_train).score(X_test, y_test)}
    omics = X.columns[~X.columns.str.startswith("clinical__")]
    for name in HEADS:
        start = time.process_time()
        model = build(name, seed, changes).fit(X_train, y_train)
        row["CPU seconds a fit", name] = time.process_time() - start
        row["C", name] = model.score(X_test, y_test)
        curves = model.predict_survival_function(X_test, times=times)
        brier = sk.integrated_brier_score(y_test, curves, times)
        row["Brier minus Kaplan–Meier's", name] = brier - pooled_brier
        blind = build(name, seed, changes).fit(X_train[omics], y_train)
        row["C without clinical", name] = blind.score(X_test[omics], y_test)
    return row


def score_cohort(folder, endpoint, n_folds, changes):
    X, y = sk.read_cohort(folder).to_xy(endpoint)
    X, y = X[y["time"] > 0], y[y["time"] > 0]
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y["event"]))[:n_folds]
    rows = [score_fold(X, y, *fold, seed, changes) for seed, fold in enumerate(folds)]
    return pd.DataFrame(rows).mean().sort_index()


def shared_factors(seed):
    cohort = sk.make_cohort(N_TRAIN + N_TEST, random_state=seed)
    X, y = cohort.to_xy("os")
    return X, y, cohort.true_risk[X.index].to_numpy()


def wide_views(seed):
    """Wide views whose prognostic factors are the weaker ones, beside a view of pure noise."""
    rng, n = np.random.default_rng(seed), N_TRAIN + N_TEST
    factors, age = rng.normal(size=(n, 8)), rng.normal(size=n)
    risk = 0.7 * factors[:, 5] - 0.7 * factors[:, 7] + 0.5 * age
    parts = [pd.DataFrame({"clinical__age": 60 + 10 * age})]
    for view, width, signal in ("rna", 3000, 1), ("protein", 100, 1), ("cnv", 500, 0):
        loadings = rng.normal(size=(8, width)) * np.linspace(0.6, 0.3, 8)[:, None]
        values = signal * factors @ loadings + rng.normal(size=(n, width))
        values[rng.random(n) < 0.2] = np.nan
        parts.append(pd.DataFrame(values.astype(np.float32)).add_prefix(f"{view}__"))
    death, censoring = rng.exponential(np.exp(-risk)), rng.exponential(2, n)
    y = Surv.from_arrays(death <= censoring, np.minimum(death, censoring))
    return pd.concat(parts, axis=1), y, risk


def score_simulation(simulate, n_seeds, changes):
    rows = []
    for seed in range(n_seeds):
        X, y, risk = simulate(seed)
        truth = sk.concordance_index(y[N_TRAIN:], risk[N_TRAIN:])
        models = {name: build(name, seed, changes).fit(X[:N_TRAIN], y[:N_TRAIN]) for name in HEADS}
        rows.append({name: truth - m.score(X[N_TRAIN:], y[N_TRAIN:]) for name, m in models.items()})
    return pd.DataFrame(rows).agg(["mean", "max"]).stack().sort_index()


def show(title, rows):
    """Print each named row as it arrives, and then their mean."""

    def line(name, row):
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in row) + " |", flush=True)

    seen = []
    for name, row in rows:
        if not seen:
            print(f"| {title} | " + " | ".join(map(", ".join, row.index)) + " |")
            print("|---" * (len(row) + 1) + "|")
        line(name, row)
        seen.append(row)
    line("Mean", np.mean(seen, axis=0))
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="?", help="without it, only the simulations")
    parser.add_argument("--quick", action="store_true", help="one fold of one cohort, one seed")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    args = parser.parse_args()
    changes = {k: ast.literal_eval(v) for k, v in (item.split("=", 1) for item in args.set)}
    warnings.simplefilter("ignore")
    n_runs = 1 if args.quick else 5
    if args.cohorts:
        names = ["tcga_lihc"] if args.quick else ENDPOINTS
        rows = ((n, score_cohort(args.cohorts / n, ENDPOINTS[n], n_runs, changes)) for n in names)
        show("Cohort", rows)
    simulations = {"make_cohort": shared_factors, "wide views": wide_views}
    rows = ((name, score_simulation(f, n_runs, changes)) for name, f in simulations.items())
    show("C of the true risk minus ours, simulated", rows)


if __name__ == "__main__":
    main()
