"""Try `multiview-cox` and `auto` on noise views, few events and planted truths, and time them.

python benchmarks/auto_stress.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan
"""

import argparse

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from sklearn.model_selection import cross_val_score
from sksurv.util import Surv

from sksurvomics import concordance_index, make_model

MODELS = ["multiview-cox", "auto"]


def with_mean(rows):
    table = pd.DataFrame(rows)
    return table.assign(Mean=table.mean(axis=1))


def noise(args):
    rows = {}
    for name, X, y in cohorts(args):
        width = 50 if args.quick else 5000
        values = np.random.default_rng(0).standard_normal((len(X), 5 * width), dtype=np.float32)
        columns = [f"noise{j // width}__{j}" for j in range(5 * width)]
        noisy = pd.concat([X, pd.DataFrame(values, X.index, columns)], axis=1)
        scores = {
            m: [cross_val_score(make_model(m), T, y, cv=folds(y)).mean() for T in (noisy, X)]
            for m in MODELS
        }
        rows[name] = {model: after - before for model, (after, before) in scores.items()}
    print_table("Change in C from five views of pure noise", with_mean(rows), 4)


def few_events(args):
    """Train on 25 to 50 events with the omics shuffled among patients, and test on the rest."""
    rows, rng = {}, np.random.default_rng(0)
    for name, X, y in cohorts(args):
        omics, gains = X.filter(regex="^(?!clinical__)"), []
        for _ in range(1 if args.quick else 10):
            shuffled = omics.iloc[rng.permutation(len(X))].set_axis(X.index)
            useless = pd.concat([shuffled, X.filter(regex="^clinical__")], axis=1)
            order = rng.permutation(len(X))
            train, test = np.split(
                order, [np.searchsorted(y["event"][order].cumsum(), rng.integers(25, 51)) + 1]
            )
            fits = (make_model(m).fit(useless.iloc[train], y[train]) for m in ["clinical", *MODELS])
            clinical, *scores = (fit.score(useless.iloc[test], y[test]) for fit in fits)
            gains.append(np.array(scores) - clinical)
        rows[name] = dict(zip(MODELS, np.mean(gains, axis=0), strict=True))
    print_table("C minus clinical's, with 25 to 50 events and useless omics", with_mean(rows), 4)


def truths(args):
    """Simulate two views of 300 features, each with three factors of its own."""
    rows, n = {}, 100 if args.quick else 400
    for seed in range(1 if args.quick else 5):
        rng = np.random.default_rng(seed)
        factors = rng.normal(size=(2, 3 * n, 3))
        a, b = (factors @ rng.normal(0, 0.4, (2, 3, 300)) + rng.normal(size=(2, 3 * n, 300))) / 1.2
        X = pd.concat(
            [pd.DataFrame(a).add_prefix("a__"), pd.DataFrame(b).add_prefix("b__")], axis=1
        )
        X["clinical__age"] = age = rng.normal(size=3 * n)
        risks = {
            "Dense": (a + b) @ rng.normal(size=300) / 25,
            "Sparse": 0.5 * (a[:, 0] + a[:, 1] - b[:, 0] - b[:, 1]),
            "Factor": factors[0, :, 0],
            "Factor × factor": factors[0, :, 0] * factors[1, :, 0],
            "Feature × feature": a[:, 0] * b[:, 0],
            "Threshold": 1.5 * (a[:, 0] > 0) * (b[:, 0] > 0),
        }
        for name, risk in risks.items():
            risk = risk + 0.5 * age
            y = Surv.from_arrays(rng.random(3 * n) < 0.65, rng.exponential(np.exp(-risk)))
            scores = {
                m: make_model(m).fit(X[:n], y[:n]).score(X[n:], y[n:])
                for m in ["clinical", *MODELS]
            }
            rows.setdefault(name, []).append(
                scores | {"true risk": concordance_index(y[n:], risk[n:])}
            )
    table = pd.DataFrame({name: pd.DataFrame(runs).mean() for name, runs in rows.items()})
    print_table(f"Held-out C on simulated truths, {n} training patients", table)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (noise, few_events, truths)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    args = parser.parse_args()
    for name in args.only:
        checks[name](args)
