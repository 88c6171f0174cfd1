"""Check on simulated cohorts that the tests and intervals keep their promises.

python benchmarks/statistics_validity.py [--quick] [--jobs N]
"""

import argparse

import numpy as np
import pandas as pd
from _cohorts import print_table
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
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation import Prediction, Record, Settings, check_sample
from sksurvomics.model_selection import corrected_t_test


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
    sample = check_sample(parse_views(X[:, :1]), y, None, None, None)
    whole = sample.as_set(Settings(np.zeros(0), np.zeros(0), 0.95, 0))
    sets = [whole.take(test) for _, test in folds]
    for k, held in enumerate(sets):
        for name, risks in everyone.items():
            held.predictions[name] = Prediction(risks[k][folds[k][1]], cohort_risk=risks[k])
    rounds = {"one round": sets[:5], "ten rounds": sets}
    return {label: Record(own, whole, 0.8 * len(y)) for label, own in rounds.items()}


def rejections(found):
    """Whether 'a' and 'b' differ at 0.05, by our test and by Nadeau and Bengio's."""
    rows = {}
    for label, statistics in found.items():
        rows[label.capitalize()] = statistics.gain("a", "b").p_value < 0.05
        a, b = ([Record([fold]).score(name).estimate for fold in statistics.sets] for name in "ab")
        peer = corrected_t_test(a, b, 1 / 4)
        rows[f"{label.capitalize()}, by the corrected t-test"] = peer.pvalue < 0.05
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
    rows = rejections(found)
    for label, statistics in found.items():
        _, lower, upper = statistics.score("a")[:3]
        rows[f"95% interval across folds, coverage, {label}"] = lower <= truth <= upper
    return rows


def equal_noise(rng):
    """Two ridge models of 10 useless features each."""
    X, y = rng.normal(size=(200, 20)), outcome(np.zeros(200), rng)
    halves = {"a": (PenalizedCox(), slice(10)), "b": (PenalizedCox(), slice(10, 20))}
    return rejections(cross_validated(X, y, rng, **halves))


def equal_screens(rng):
    """Two unstable models, which each pick 3 of 50 features, of which 3 matter."""
    X = rng.normal(size=(200, 100))
    y = outcome(0.3 * X[:, [0, 1, 2, 50, 51, 52]].sum(axis=1), rng)
    model = make_pipeline(CoxScreen(3), PenalizedCox())
    found = cross_validated(X, y, rng, a=(model, slice(50)), b=(model, slice(50, 100)))
    return rejections(found)


def power(rng):
    """A model with five weak features beside a strong one, against that one alone."""
    X = rng.normal(size=(300, 6))
    y = outcome(0.7 * X[:, 0] + 0.22 * X[:, 1:].sum(axis=1), rng)
    found = cross_validated(X, y, rng, a=(PenalizedCox(), slice(6)), b=(PenalizedCox(), slice(1)))
    return rejections(found)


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


def noise_beside(rng, risk_of):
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
        gain = f"Gain established for {name}"
        rows[gain] = False
        if name in ("auto", "forest") or informative:
            result = compare({"model": model}, X, y, cv=5, progress=False)
            row, informative = result.summary.loc["model"], result.omics_information == "shown"
            assert row.status == "ok", row.error
            rows[gain] = row.gain_established
        if name in ("auto", "forest"):
            rows[f"Mean gain in C, {name}"] = row.delta_vs_clinical
    return {"Information found": informative, **rows}


def curved(rng):
    return noise_beside(rng, lambda a, b, c: 0.5 * a**2 + np.abs(b) + 0.3 * c)


def interacting(rng):
    return noise_beside(rng, lambda a, b, c: 0.4 * a + 0.7 * a * b + (a > 0) * (c > 0))


TWO_METHODS = {
    equal_ridges: ("Equally good ridge models", 1000),
    equal_screens: ("Equally good models that select features", 1000),
    equal_noise: ("Two models of noise", 1000),
    power: ("One is really better (power)", 400),
}
OTHERS = {permutation: 4000, bootstrap: 500, shuffled: 200, all_useless: 100}
NOISE = {curved: ("Curved", 200), interacting: ("With interactions", 200)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two runs each, to check that it runs")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    def run(study, n_runs):
        seeds = range(2 if args.quick else n_runs)
        rows = Parallel(args.jobs)(delayed(study)(np.random.default_rng(seed)) for seed in seeds)
        return pd.DataFrame(rows, dtype=float)

    def means(studies):
        return pd.DataFrame({name: run(study, n).mean() for study, (name, n) in studies.items()}).T

    found = means(TWO_METHODS)
    coverage = found.filter(like="coverage")
    print_table("Share of runs with p < 0.05", found.drop(columns=coverage.columns))
    others = pd.concat([coverage.mean(), *(run(*study).mean() for study in OTHERS.items())])
    print_table("Other checks", others.to_frame("Result"))
    found = means(NOISE)
    by_model = found.filter(like="established")
    found = found.drop(columns=by_model.columns)
    found.insert(1, "Gain established, for the worst model", by_model.max(axis=1))
    print_table("Noise for omics, by the kind of clinical risk", found)


if __name__ == "__main__":
    main()
