"""What changing effects gain, what delayed entry costs, and competing causes beside SurvivalBoost.

python benchmarks/follow_up.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan --causes mds/

Times must be in days. The cohort with causes has the endpoint `cr`, and cause 1 is scored. Its
published scores, the columns that end in `_score`, are left out. hazardous must be on the path.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from _timing import fastest

import sksurvomics as sk
from sksurvomics.metrics import aalen_johansen

YEARS = np.array([1, 3, 5])


def changing_effects(args):
    models = {
        "auto": sk.make_model("auto"),
        "proportional": sk.make_model("auto").set_params(cox__time_varying=False),
    }
    rows = {}
    for name, X, y in cohorts(args):
        result = sk.compare(models, X, y, cv=folds(y), horizons=365.25 * YEARS[1:], progress=False)
        auc = result.horizon_scores.pivot(index="model", columns="horizon", values="auc")
        auc.columns = [f"AUC, {years} years" for years in YEARS[1:]]
        scores = auc.assign(**{"Integrated Brier": result.summary.integrated_brier})
        change = scores.loc["auto"] - scores.loc["proportional"]
        rows[name] = {
            label: value
            for score in scores
            for label, value in (
                (score, scores[score]["auto"]),
                (f"{score}: change", change[score]),
            )
        }
    print_table("auto, and its change from proportional hazards", pd.DataFrame(rows).T, 4)


def cost_of_entry(args):
    rows = {}
    for name, X, y in cohorts(args):
        entry = y["time"] * np.random.default_rng(0).uniform(0, 0.5, len(y))
        late = sk.make_outcome(y["event"], y["time"], entry)
        rows[name] = {}
        for preset in "clinical", "linear-cox", "auto", "deep-cox":
            model = sk.make_model(preset, random_state=0)
            seconds = [fastest(lambda m=model, X=X, t=t: m.fit(X, t), 3)[0] for t in (y, late)]
            rows[name][f"`{preset}`"] = seconds[1] / seconds[0]
    print_table("Time of a fit with simulated entry times, over without", pd.DataFrame(rows), 2)


def ours(preset):
    def predict(X, y, X_new, times):
        model = sk.CauseSpecific(sk.make_model(preset)).fit(X, y)
        return model.predict_cumulative_incidence(X_new, times, cause=1)

    return predict


def others_censored(X, y, X_new, times):
    model = sk.make_model("auto").fit(X, sk.make_outcome(y["event"] == 1, y["time"]))
    return 1 - model.predict_survival_function(X_new, times=times)


def survival_boost(X, y, X_new, times):
    from hazardous import SurvivalBoost

    scaler = sk.ViewScaler().fit(X)
    model = SurvivalBoost(random_state=0, show_progressbar=False)
    model.fit(scaler.transform(X), pd.DataFrame({"event": y["event"], "duration": y["time"]}))
    return model.predict_cumulative_incidence(scaler.transform(X_new), times)[:, 1]


def competing_causes(folder):
    X, y = sk.read_cohort(folder, causes="cr").to_xy("cr")
    X, y = X.loc[y["time"] > 0, ~X.columns.str.endswith("_score")], y[y["time"] > 0]
    times, rows = 365.25 * YEARS, {}
    methods = {
        "`auto` for each cause": ours("auto"),
        "hazardous' SurvivalBoost": survival_boost,
        "`clinical` for each cause": ours("clinical"),
        "`auto`, other causes censored": others_censored,
    }
    for name, predict in methods.items():
        found = []
        for train, test in folds(y):
            start = time.perf_counter()
            incidence = predict(X.iloc[train], y[train], X.iloc[test], times)
            seconds = time.perf_counter() - start
            brier = sk.brier_score(y[test], incidence, times, cause=1)
            found.append([*brier, incidence[:, -1].mean(), seconds])
        rows[name] = np.mean(found, axis=0)
    rows["Observed"] = [*[np.nan] * 3, aalen_johansen(y, 1, times).incidence.iloc[-1], np.nan]
    columns = ["Brier, 1 year", "3 years", "5 years", "Incidence at 5 years", "Seconds"]
    print_table("Cause 1, over five folds", pd.DataFrame(rows, columns).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--causes", type=Path, help="a cohort folder with competing causes")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    changing_effects(args)
    cost_of_entry(args)
    if args.causes:
        competing_causes(args.causes)
