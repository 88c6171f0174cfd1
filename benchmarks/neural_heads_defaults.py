"""Score the defaults of DeepCox and VAECox on real cohorts and on two simulations.

python benchmarks/neural_heads_defaults.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan

--set max_epochs=60 lr=3e-4 changes both heads, to compare a setting with the default.
"""

import argparse
import ast
import time
import warnings

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

import sksurvomics as sk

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
    row = {"C, clinical": sk.make_model("clinical").fit(X_train, y_train).score(X_test, y_test)}
    omics = X.columns[~X.columns.str.startswith("clinical__")]
    for name in HEADS:
        start = time.process_time()
        model = build(name, seed, changes).fit(X_train, y_train)
        row[f"CPU seconds a fit, {name}"] = time.process_time() - start
        row[f"C, {name}"] = model.score(X_test, y_test)
        curves = model.predict_survival_function(X_test, times=times)
        brier = sk.integrated_brier_score(y_test, curves, times)
        row[f"Brier minus Kaplan–Meier's, {name}"] = brier - pooled_brier
        blind = build(name, seed, changes).fit(X_train[omics], y_train)
        row[f"C without clinical, {name}"] = blind.score(X_test[omics], y_test)
    return row


def score_cohort(X, y, n_folds, changes):
    rows = [score_fold(X, y, *fold, seed, changes) for seed, fold in enumerate(folds(y)[:n_folds])]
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
    return pd.DataFrame(rows).agg(["mean", "max"]).unstack()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    args = parser.parse_args()
    changes = {k: ast.literal_eval(v) for k, v in (item.split("=", 1) for item in args.set)}
    warnings.simplefilter("ignore")
    n_runs = 1 if args.quick else 5
    table = pd.DataFrame(
        {name: score_cohort(X, y, n_runs, changes) for name, X, y in cohorts(args)}
    )
    print_table("Five-fold means", table.assign(Mean=table.mean(axis=1)))
    simulations = {"make_cohort": shared_factors} | ({} if args.quick else {"wide": wide_views})
    gaps = pd.DataFrame({k: score_simulation(f, n_runs, changes) for k, f in simulations.items()})
    print_table(
        "C of the true risk minus ours, simulated", gaps.set_axis(gaps.index.map(", ".join))
    )


if __name__ == "__main__":
    main()
