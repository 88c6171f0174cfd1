"""Five-fold accuracy of the representations at their defaults, beside PCA and the clinical model.

    python benchmarks/representation_defaults.py path/to/cohorts
    python benchmarks/representation_defaults.py path/to/cohorts --set encoder=mlp dropout=0.3

Each fold's embedding is learned once and given to two heads: `PenalizedCox`, and the presets'
`MultiViewCox`. "Omics" scores leave out the clinical view. "Brier" is the preset's integrated
Brier score minus Kaplan–Meier's, in its worst cohort. "Simulated" is the preset's gap to the
true risk's C, with 600 training patients.
"""

import argparse
import ast
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sksurv.nonparametric import SurvivalFunctionEstimator

import sksurvomics
from sksurvomics import (
    MultiViewCox,
    PenalizedCox,
    ViewScaler,
    brier_score,
    concordance_index,
    make_cohort,
    read_cohort,
)
from sksurvomics.cohort import DroppedPatientsWarning

COHORTS = {
    "tcga_gbmlgg": "os",
    "tcga_kirc": "os",
    "tcga_brca": "pfi",
    "tcga_luad": "os",
    "tcga_blca": "os",
    "tcga_lihc": "os",
    "metabric": "os",
}
METHODS = ["clinical", "PCA", "DLVPM", "CLIP", "VICReg", "LeJEPA", "DGCCA"]


def omics(X):
    return X.loc[:, ~X.columns.str.startswith("clinical__")]


def embed(method, parts, seed, settings):
    """Learn from the first of `parts`, and return each as an embedding and clinical columns."""
    clinical = [X.filter(regex="^clinical__") for X in parts]
    if method == "clinical":
        return clinical
    if method == "PCA":
        pca = PCA(16, random_state=seed).set_output(transform="pandas")
        pca.fit(omics(parts[0]).fillna(0))
        scores = [pca.transform(omics(X).fillna(0)).add_prefix("latent__") for X in parts]
        return [a.join(b) for a, b in zip(scores, clinical, strict=True)]
    model = getattr(sksurvomics, method)(random_state=seed, **settings).fit(parts[0])
    return [model.transform(X) for X in parts]


def score_split(X, y, train, test, seed, arguments):
    scaler = ViewScaler().fit(X.iloc[train])
    parts = [scaler.transform(X.iloc[rows]) for rows in (train, test)]
    y_train, y_test = y[train], y[test]
    times = np.linspace(*np.quantile(y["time"], [0.1, 0.8]), 20)
    kaplan_meier = SurvivalFunctionEstimator().fit(y_train).predict_proba(times)
    null_brier = brier_score(y_test, np.tile(kaplan_meier, (len(test), 1)), times).mean()
    for method in arguments.methods:
        start = time.process_time()
        a, b = embed(method, parts, seed, arguments.settings)
        row = {"method": method, "CPU seconds": time.process_time() - start}
        for name, head in ("PenalizedCox", PenalizedCox()), ("preset", MultiViewCox()):
            if method != "clinical":
                row[f"omics, {name}"] = head.fit(omics(a), y_train).score(omics(b), y_test)
            row[name] = head.fit(a, y_train).score(b, y_test)
        survival = head.predict_survival_function(b, times=times)
        yield row | {"Brier": brier_score(y_test, survival, times).mean() - null_brier}


def real_scores(arguments):
    for name in arguments.cohorts:
        X, y = read_cohort(arguments.folder / name).to_xy(COHORTS[name])
        X, y = X[y["time"] > 0], y[y["time"] > 0]
        for repeat in range(arguments.repeats):
            folds = list(StratifiedKFold(5, shuffle=True, random_state=repeat).split(X, y["event"]))
            for train, test in folds[: 1 if arguments.quick else 5]:
                for row in score_split(X, y, train, test, repeat, arguments):
                    yield row | {"cohort": name}


def simulated_gaps(arguments):
    for seed in range(1 if arguments.quick else 3):
        cohort = make_cohort(2100, random_state=seed)
        X, y = cohort.to_xy("os")
        train, test = np.split(np.arange(len(X)), [600])
        truth = concordance_index(y[test], cohort.true_risk[X.index[test]])
        for row in score_split(X, y, train, test, seed, arguments):
            yield {"method": row["method"], "gap": truth - row["preset"]}


def show(title, table):
    print(f"\n{title}\n\n| | {' | '.join(table.columns)} |\n|---|{'---|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join('' if np.isnan(v) else f'{v:.3f}' for v in row)} |")


def setting(text):
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds a folder for each cohort")
    parser.add_argument("--cohorts", nargs="+", choices=COHORTS, default=list(COHORTS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--set", nargs="+", type=setting, default=[], metavar="NAME=VALUE")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    arguments = parser.parse_args()
    arguments.settings = dict(arguments.set)
    if arguments.quick:
        arguments.cohorts = ["tcga_lihc"]
        arguments.settings["max_epochs"] = 2
    warnings.simplefilter("ignore", DroppedPatientsWarning)

    scores = pd.DataFrame(real_scores(arguments)).groupby(["method", "cohort"], sort=False).mean()
    by_method = scores.groupby("method", sort=False)
    summary = by_method.mean().assign(Brier=by_method["Brier"].max())
    summary["Simulated"] = pd.DataFrame(simulated_gaps(arguments)).groupby("method")["gap"].mean()
    show("Mean over the cohorts", summary)
    for column in scores:
        show(
            f"{column}, by cohort",
            scores[column].unstack().loc[arguments.methods, arguments.cohorts],
        )


if __name__ == "__main__":
    main()
