"""Check on simulated cohorts that the tests and intervals keep their promises.

python benchmarks/statistics_validity.py [--quick] [--jobs N] [--only NAME ...]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.pipeline import make_pipeline
from sksurv.util import Surv

from sksurvomics import (
    CoxScreen,
    PenalizedCox,
    RepeatedSurvivalKFold,
    bootstrap_concordance,
    compare,
    concordance_index,
    permutation_test,
)
from sksurvomics.model_selection import corrected_interval, corrected_t_test


def outcome(risk, rng):
    """Proportional hazards, with about a third censored and some tied times."""
    death, censoring = rng.exponential(np.exp(-risk)), rng.exponential(2.2, len(risk))
    return Surv.from_arrays(death <= censoring, np.ceil(100 * np.minimum(death, censoring)))


def frame(rng, n_patients, **widths):
    columns = [f"{view}__{j}" for view, width in widths.items() for j in range(width)]
    return pd.DataFrame(rng.normal(size=(n_patients, len(columns))), columns=columns)


def permutation(rng):
    """Two equally good risks on different scales, for 200 patients."""
    truth, strata = rng.normal(size=200), rng.integers(4, size=200)
    a, b = truth + rng.normal(size=(2, 200))
    plain = permutation_test(outcome(truth, rng), a, np.exp(3 * b), random_state=rng)
    y = outcome(truth + strata, rng)
    within = permutation_test(y, a + 5 * strata, b - strata, random_state=rng, strata=strata)
    return {
        "Permutation test, false positives at 0.05": plain.pvalue < 0.05,
        "Permutation test within strata, false positives at 0.05": within.pvalue < 0.05,
    }


def bootstrap(rng):
    """One fixed risk; the truth is its C in 50,000 more patients."""
    risk, population = rng.normal(size=200), rng.normal(size=50_000)
    truth = concordance_index(outcome(population, rng), population)
    result = bootstrap_concordance(outcome(risk, rng), risk, random_state=rng)
    return {"95% bootstrap interval, coverage": result.ci_lower <= truth <= result.ci_upper}


def coverage(rng):
    """Ridge Cox on either of two equally informative sets of 10 features, in 10 × 5 folds.

    The truth is the mean C, on new patients, of models fitted to new cohorts of the training size.
    """

    def draw(n_patients):
        X = rng.normal(size=(n_patients, 20))
        return X, outcome(0.25 * X.sum(axis=1), rng)

    def score(X, y, X_test, y_test, half):
        return PenalizedCox().fit(X[:, half], y).score(X_test[:, half], y_test)

    halves = slice(0, 10), slice(10, 20)
    truth = np.mean([score(*draw(160), *draw(2000), halves[0]) for _ in range(30)])
    X, y = draw(200)
    folds = list(RepeatedSurvivalKFold(random_state=rng).split(X, y))
    a, b = (np.array([score(X[i], y[i], X[j], y[j], half) for i, j in folds]) for half in halves)
    _, lower, upper = corrected_interval(a, 1 / 4)
    naive = 1.96 * a.std(ddof=1) / np.sqrt(len(a))
    return {
        "95% corrected cross-validation interval, coverage": lower <= truth <= upper,
        "95% naive cross-validation interval, coverage": abs(a.mean() - truth) <= naive,
        "Corrected t-test, false positives at 0.05": corrected_t_test(a, b, 1 / 4).pvalue < 0.05,
    }


def shuffled(rng):
    """A model that picks 10 of 300 features by outcome, which a leak would reward."""
    X = frame(rng, 120, rna=300)
    y = rng.permutation(outcome(X["rna__0"].to_numpy(), rng))
    model = make_pipeline(CoxScreen(10), PenalizedCox())
    row = compare({"screened": model}, X, y, cv=5, progress=False).summary.loc["screened"]
    return {
        "Shuffled outcomes, mean held-out C": row.c_index,
        "Shuffled outcomes, mean training C": row.train_c_index,
    }


def false_gain(rng, clinical_effect):
    """Whether compare, in its default 10 × 5 folds, finds a gain in any of three noise models."""
    X = frame(rng, 150, clinical=2, rna=20)
    y = outcome(clinical_effect * X["clinical__0"].to_numpy(), rng)
    models = {f"ridge {alpha}": PenalizedCox(alpha) for alpha in (0.1, 3, 100)}
    return compare(models, X, y, progress=False).summary.gain_established.any()


def useless(rng):
    return {"Useless omics, runs that declare a gain": false_gain(rng, 0.7)}


def all_useless(rng):
    """The hardest case: the clinical model is no better, so every true difference is exactly 0."""
    return {"Useless omics and clinical data, runs that declare a gain": false_gain(rng, 0)}


RUNS = {
    permutation: 4000,
    bootstrap: 500,
    coverage: 300,
    shuffled: 200,
    useless: 100,
    all_useless: 100,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two runs each, to check that it runs")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[study.__name__ for study in RUNS])
    args = parser.parse_args()
    print("| Simulation | Result | Standard error | Runs |\n|---|---|---|---|")
    for study, n_runs in RUNS.items():
        if args.only and study.__name__ not in args.only:
            continue
        seeds = range(2 if args.quick else n_runs)
        rows = Parallel(args.jobs)(delayed(study)(np.random.default_rng(seed)) for seed in seeds)
        for name, values in pd.DataFrame(rows, dtype=float).items():
            print(
                f"| {name} | {values.mean():.3f} | {values.sem():.3f} | {len(seeds)} |", flush=True
            )


if __name__ == "__main__":
    main()
