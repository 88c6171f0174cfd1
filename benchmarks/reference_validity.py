"""How often a model is found to differ from an equally good reference, or to add to a perfect one.

python benchmarks/reference_validity.py [--repeats N]

Two simulated scores have the same effect: the model is fitted to one, and the other is the
reference. The perfect reference is the true risk, on a skewed scale. These are the tests of
validate and compare, without their other measures, which take most of the time.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from _cohorts import print_table

import sksurvomics as sk
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation import PAIRED, Prediction, Record, Settings, check_sample
from sksurvomics.evaluation._ratios import SCORE, Covariates, hazard_ratios
from sksurvomics.evaluation._scoring import score_set

N_PATIENTS, HORIZON = 250, np.array([3.0])


def simulate(n, rng):
    X = rng.normal(size=(n, 2))
    time, end = rng.exponential(6 * np.exp(-0.6 * X.sum(axis=1))), rng.uniform(1, 8, n)
    return X, sk.make_outcome(time < end, np.minimum(time, end))


def one_run(design, rng):
    X, y = simulate(N_PATIENTS, rng)
    references = {"equal": pd.Series(X[:, 1]), "perfect": pd.Series(np.exp(X.sum(axis=1)))}
    sample = replace(check_sample(parse_views(X), y, None, None, None), references=references)
    everyone = sample.as_set(Settings(HORIZON, HORIZON, 0.95, 0))
    splits = [(simulate(1000, rng), np.arange(N_PATIENTS))]
    if design == "compare":
        folds = sk.RepeatedSurvivalKFold(5, 1, random_state=rng).split(X, y)
        splits = [((X[train], y[train]), test) for train, test in folds]
    sets = []
    for (X_train, y_train), test in splits:
        held = everyone.take(test) if design == "compare" else everyone
        for name, column in ("model", [0]), ("equal", [1]):
            model = sk.PenalizedCox(1e-3).fit(X_train[:, column], y_train)
            risk = model.predict(X[:, column]) if name == "model" else X[:, 1]
            curves = model.predict_survival_function(X[test][:, column], times=HORIZON)
            held.predictions[name] = Prediction(risk[test], curves=curves, cohort_risk=risk)
            score_set(held, name, PAIRED, errors=False)  # only the differences need resamples
        perfect = references["perfect"].to_numpy()
        held.predictions["perfect"] = Prediction(perfect[test], cohort_risk=perfect)
        sets.append(held)
    record = Record(sets, everyone, len(y_train))
    found = {"Harrell's C": record.gain("model", "equal").p_value < 0.05}
    for measure in PAIRED:
        found[measure.label] = record.gain("model", "equal", key=(measure, 0)).p_value < 0.05
    covariates = Covariates(pd.DataFrame(), everyone.outcome)
    ratios = hazard_ratios(record.parts[0], "model", covariates, sets)
    return found | {"Adds to a perfect one": ratios.ci_lower[SCORE, "adjusted for perfect"] > 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=800)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    rng, repeats = np.random.default_rng(0), 8 if args.quick else args.repeats
    rows = {}
    for design, count in ("validate", repeats), ("compare", repeats // 8):
        found = pd.DataFrame([one_run(design, rng) for _ in range(count)])
        rows[f"`{design}`, {count} samples"] = found.mean()
    print_table(f"False positives among {N_PATIENTS} patients", pd.DataFrame(rows).T, 3)


if __name__ == "__main__":
    main()
