"""Check on simulated cohorts that the tests and intervals keep their promises.

python benchmarks/statistics_validity.py [--quick] [--jobs N] [--only NAME ...]
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

from sksurvomics import (
    PRESETS,
    CoxScreen,
    PenalizedCox,
    RepeatedSurvivalKFold,
    bootstrap_concordance,
    compare,
    concordance_index,
    permutation_test,
)
from sksurvomics.core.outcome import as_outcome
from sksurvomics.model_selection import N_COMPARED_FITS, HeldOutRisks, corrected_t_test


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


def cross_validated(X, y, rng, **models):
    """Return compare's statistics for one round of five folds and for ten, without its tables.

    Each model is an estimator and the columns that it sees.
    """
    folds = list(RepeatedSurvivalKFold(random_state=rng).split(X, y))
    everyone = {
        name: [model.fit(X[train, columns], y[train]).predict(X[:, columns]) for train, _ in folds]
        for name, (model, columns) in models.items()
    }
    first = {name: risks[:N_COMPARED_FITS] for name, risks in everyone.items()}
    found = {}
    for label, n_folds in ("one round", 5), ("ten rounds", 50):
        tests = [test for _, test in folds[:n_folds]]
        risks = {name: [everyone[name][k][test] for k, test in enumerate(tests)] for name in models}
        patients, n_train = np.arange(len(y)), 0.8 * len(y)
        held_out = HeldOutRisks(as_outcome(y), None, patients, None, tests, n_train, risks, first)
        found[label] = held_out.statistics(0.95, 0, 0)
    return found


def rejections(what, found):
    """Whether 'a' and 'b' differ at 0.05, by our test and by Nadeau and Bengio's."""
    rows = {}
    for label, statistics in found.items():
        rows[f"{what}, {label}"] = statistics.difference("a", "b")[-1] < 0.05
        peer = corrected_t_test(statistics.scores["a"], statistics.scores["b"], 1 / 4)
        rows[f"{what}, {label}, corrected t-test"] = peer.pvalue < 0.05
    return rows


def equal_ridges(rng):
    """Ridge Cox on either of two equally informative sets of 10 features.

    The true C is the mean, on new patients, of models fitted to new cohorts of the training size.
    """

    def draw(n_patients):
        X = rng.normal(size=(n_patients, 20))
        return X, outcome(0.25 * X.sum(axis=1), rng)

    def score(X, y, X_test, y_test):
        return PenalizedCox().fit(X[:, :10], y).score(X_test[:, :10], y_test)

    truth = np.mean([score(*draw(160), *draw(2000)) for _ in range(20)])
    halves = {"a": (PenalizedCox(), slice(10)), "b": (PenalizedCox(), slice(10, 20))}
    found = cross_validated(*draw(200), rng, **halves)
    rows = rejections("Equally good ridge models, false positives", found)
    for label, statistics in found.items():
        _, lower, upper = statistics.interval("a")
        rows[f"95% interval, coverage, {label}"] = lower <= truth <= upper
    return rows


def equal_noise(rng):
    """Two ridge models of 10 useless features each."""
    X, y = rng.normal(size=(200, 20)), outcome(np.zeros(200), rng)
    halves = {"a": (PenalizedCox(), slice(10)), "b": (PenalizedCox(), slice(10, 20))}
    return rejections("Two models of noise, false positives", cross_validated(X, y, rng, **halves))


def equal_screens(rng):
    """Two unstable models, which each pick 3 of 50 features, of which 3 matter."""
    X = rng.normal(size=(200, 100))
    y = outcome(0.3 * X[:, [0, 1, 2, 50, 51, 52]].sum(axis=1), rng)
    model = make_pipeline(CoxScreen(3), PenalizedCox())
    found = cross_validated(X, y, rng, a=(model, slice(50)), b=(model, slice(50, 100)))
    return rejections("Equally good models that select features, false positives", found)


def power(rng):
    """A model with five weak features beside a strong one, against that one alone."""
    X = rng.normal(size=(300, 6))
    y = outcome(0.7 * X[:, 0] + 0.22 * X[:, 1:].sum(axis=1), rng)
    found = cross_validated(X, y, rng, a=(PenalizedCox(), slice(6)), b=(PenalizedCox(), slice(1)))
    return rejections("A real gain, power", found)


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


def all_useless(rng):
    """Three models in the default 10 × 5 folds, where every true difference is exactly 0."""
    X, y = frame(rng, 150, clinical=2, rna=20), outcome(np.zeros(150), rng)
    models = {f"ridge {alpha}": PenalizedCox(alpha) for alpha in (0.1, 3, 100)}
    found = compare(models, X, y, progress=False).summary.gain_established.any()
    return {"Useless omics and clinical data, runs that declare a gain": found}


def noise_beside(rng, label, risk_of):
    """Whether any preset or a forest is given a gain, if omics is noise and the risk not linear.

    Each is compared alone, so that no adjustment for multiple tests helps. A gain needs the omics
    to be found informative, so the slow presets are fitted only in the runs where it is.
    """
    X = frame(rng, 200, clinical=3, rna=20, protein=10)
    y = outcome(risk_of(*X.to_numpy().T[:3]), rng)
    forest = RandomSurvivalForest(30, min_samples_leaf=10, max_features=0.5)
    models = {"auto": "auto", "forest": forest} | {name: name for name in PRESETS}
    rows, informative = {}, True
    for name, model in models.items():
        gain = f"{label}, noise for omics: gain established for {name}"
        rows[gain] = False
        if name in ("auto", "forest") or informative:
            result = compare({"model": model}, X, y, cv=5, progress=False)
            row, informative = result.summary.loc["model"], result.omics_information == "shown"
            assert row.status == "ok", row.error
            rows[gain] = row.gain_established
        if name in ("auto", "forest"):
            rows[f"{label}, noise for omics: mean gain in C of {name}"] = row.delta_vs_clinical
    return {f"{label}, noise for omics: information found": informative, **rows}


def curved(rng):
    return noise_beside(
        rng, "Curved clinical risk", lambda a, b, c: 0.5 * a**2 + np.abs(b) + 0.3 * c
    )


def interacting(rng):
    return noise_beside(
        rng, "Clinical interactions", lambda a, b, c: 0.4 * a + 0.7 * a * b + (a > 0) * (c > 0)
    )


RUNS = {
    permutation: 4000,
    bootstrap: 500,
    equal_ridges: 1000,
    equal_noise: 1000,
    equal_screens: 1000,
    power: 400,
    curved: 200,
    interacting: 200,
    shuffled: 200,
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
