"""How often predict_interval holds a new patient's true survival, in simulated cohorts."""

import argparse
import warnings

import _cohorts
import numpy as np
import pandas as pd

import sksurvomics as sk

TIMES = np.array([0.1, 0.4])


def simulate(rng, n, kind, width, strength):
    """Return 200 more patients than asked for, their outcomes and their true survival."""
    n += 200
    factors, age, stage = rng.normal(size=(n, 5)), rng.normal(size=n), rng.integers(0, 3, n)
    omics = rng.normal(size=(n, width))
    if kind != "independent":
        omics += factors @ rng.normal(0, 0.3, (5, width))
    n_effects = 20 if kind == "independent" else 4
    coef = rng.normal(size=width) if kind == "dense" else rng.permutation(width) < n_effects
    signal = omics @ coef
    risk = 0.5 * age + 0.4 * (stage - 1) + strength * (kind != "clinical") * signal / signal.std()
    death, end = rng.exponential(np.exp(-risk)), rng.exponential(1.0, n)
    X = pd.DataFrame(omics, dtype=np.float32).add_prefix("protein__")
    X = X.assign(clinical__age=age, clinical__stage=np.array(["I", "II", "III"])[stage])
    y = sk.make_outcome(death < end, np.minimum(death, end))
    return X, y, np.exp(-np.outer(np.exp(risk), TIMES))


def coverage(rng, preset, n_events, kind, width):
    X, y, truth = simulate(rng, 2 * n_events, kind, width, rng.uniform(0.4, 1))
    model = sk.make_model(preset).fit(X[200:], y[200:])
    lower, upper = sk.predict_interval(model, X[:200], TIMES)
    return np.mean((lower <= truth[:200]) & (truth[:200] <= upper))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--models", nargs="*", default=["auto", "linear-cox"])
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    runs, events = (1, [50]) if args.quick else (args.runs, [50, 150, 500])
    cases = [(p, kind, w) for p in args.models for kind in ("dense", "sparse") for w in (50, 1000)]
    cases.append(("auto", "independent", 2000))
    table = pd.DataFrame()
    for preset, kind, width in [*cases, ("auto", "clinical", 1000), ("clinical", "clinical", 5)]:
        for n_events in events:
            rng = np.random.default_rng(n_events)
            found = np.mean([coverage(rng, preset, n_events, kind, width) for _ in range(runs)])
            table.loc[f"{preset}: {kind} risk, {width} features", f"{n_events} events"] = found
    _cohorts.print_table(f"Coverage of 95% intervals, over {runs} simulated cohorts", table)
