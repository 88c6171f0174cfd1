"""How far each preset's held-out C lies below the true risk's, on two simulations.

python benchmarks/simulated_gap.py [--quick] [--models vae auto]
"""

import argparse

import numpy as np
import pandas as pd
from _cohorts import print_table
from sksurv.util import Surv

import sksurvomics as sk

N_TRAIN, N_TEST = 600, 1500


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


def gaps(simulate, names, n_seeds):
    rows = []
    for seed in range(n_seeds):
        X, y, risk = simulate(seed)
        truth = sk.concordance_index(y[N_TRAIN:], risk[N_TRAIN:])
        models = {name: sk.make_model(name, seed).fit(X[:N_TRAIN], y[:N_TRAIN]) for name in names}
        rows.append({name: truth - m.score(X[N_TRAIN:], y[N_TRAIN:]) for name, m in models.items()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=sk.PRESETS, default=sk.PRESETS)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    names, n_seeds = (["auto"], 1) if args.quick else (args.models, 3)
    simulations = {"make_cohort": shared_factors, "Weak factors": wide_views}
    table = pd.DataFrame(
        {name: gaps(simulate, names, n_seeds) for name, simulate in simulations.items()}
    )
    print_table(f"C of the true risk minus the preset's, mean of {n_seeds} seeds", table)
