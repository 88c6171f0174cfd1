"""Train on one cohort and test on another of the same disease, from another platform.

python benchmarks/external.py families/

The folder holds a folder for each disease, and in it a folder for each cohort. Without one, the
cohorts are simulated. Only RNA is used, with each cohort's first endpoint and positive times.
To score another method, add it to METHODS.
"""

import argparse
import warnings
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import print_table
from scipy.stats import zscore
from sklearn.model_selection import StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis

import sksurvomics as sk
from sksurvomics.core.views import ORIGIN
from sksurvomics.preprocessing import UnfamiliarDataWarning

TRAINING_EVENTS, TEST_EVENTS, COMMON_GENES = 40, 24, 300


@dataclass
class Pair:
    """Each cohort with all its own genes; `genes` are those that vary in both."""

    disease: str
    names: tuple[str, str]
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    genes: pd.Index


def read_families(folder):
    """Return each disease's cohorts by name, with RNA alone and one endpoint, called "outcome"."""
    if folder is None:
        return {"simulated": simulated_family()}
    return {
        family.name: {path.name: rna_only(sk.read_cohort(path)) for path in subfolders(family)}
        for family in subfolders(folder)
    }


def subfolders(folder):
    return sorted(path for path in folder.iterdir() if path.is_dir())


def rna_only(cohort):
    y = cohort.to_y(cohort.endpoints[0])[["time", "event"]].query("time > 0")
    outcomes = y.astype(float).add_prefix("outcome_")
    return sk.Cohort({"rna": cohort.views["rna"]}, outcomes, time_unit=cohort.time_unit)


def simulated_family():
    """Three parts of one simulated cohort, the later ones on platforms with biases of their own."""
    whole = sk.make_cohort(450, {"rna": ("count", 400)}, missing=0, random_state=0)
    rng, family = np.random.default_rng(0), {}
    for k in range(3):
        rna = whole.views["rna"][k::3]
        if k:
            rna = np.log2(rna + 1) + rng.normal(0, 2, 400) + rng.normal(0, 0.5, rna.shape)
            rna = rna.iloc[:, rng.random(400) < 0.9]
        family[f"platform {k}"] = rna_only(sk.Cohort({"rna": rna}, whole.outcomes.loc[rna.index]))
    return family


def pairs(families):
    """Yield the ordered pairs with enough events on both sides, and enough genes in common."""
    for disease, family in families.items():
        data = {name: cohort.to_xy("outcome") for name, cohort in family.items()}
        for names in permutations(data, 2):
            (X_train, y_train), (X_test, y_test) = (data[name] for name in names)
            genes = X_train.columns[X_train.std() > 0].intersection(
                X_test.columns[X_test.std() > 0]
            )
            events = (
                y_train["event"].sum() >= TRAINING_EVENTS and y_test["event"].sum() >= TEST_EVENTS
            )
            if events and len(genes) >= COMMON_GENES:
                yield Pair(disease, names, X_train, y_train, X_test, y_test, genes)


def z_scores_and_coxnet(pair):
    """The usual practice: z-scores within each cohort, and a lasso tuned by three folds."""
    train, test = (zscore(X[pair.genes].to_numpy(float)) for X in (pair.X_train, pair.X_test))
    y = np.array(pair.y_train.tolist(), dtype=[("event", bool), ("time", float)])
    lasso = CoxnetSurvivalAnalysis(l1_ratio=1, n_alphas=20, alpha_min_ratio=0.1).fit(train, y)
    alphas, scores = lasso.alphas_[1:], []
    for fit, held in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y["event"]):
        path = CoxnetSurvivalAnalysis(l1_ratio=1, alphas=alphas).fit(train[fit], y[fit])
        scores.append([sk.concordance_index(y[held], path.predict(train[held], a)) for a in alphas])
    return lasso.predict(test, alphas[np.mean(scores, axis=0).argmax()])


def adapted(make, all_genes=False, one_at_a_time=False):
    """Return the method that fits `make(pair)` and validates it on the test cohort."""

    def risks(pair):
        X_train, X_test = pair.X_train, pair.X_test
        if not all_genes:
            X_train, X_test = X_train[pair.genes], X_test[pair.genes]
        model = make(pair).fit(X_train, pair.y_train)
        if one_at_a_time:  # adapting to one patient learns nothing from that patient's values
            return sk.adapt(model, X_test[:1], rescale=["rna"]).predict(X_test)
        return sk.validate(model, X_test, pair.y_test).predictions.risk

    return risks


def from_training_cohort(pair):
    """Leave everything to validate: it finds the common genes, and fits a default `auto`."""
    training = pair.X_train, pair.y_train
    return sk.validate("auto", pair.X_test, pair.y_test, training=training).predictions.risk


def preset(name):
    return lambda pair: sk.make_model(name, random_state=0)


#: Each takes a Pair, and returns the test patients' risks.
METHODS = {
    "z-scores and Coxnet": z_scores_and_coxnet,
    "validate, given the training cohort": from_training_cohort,
    "validate, auto fitted on all its own genes": adapted(preset("auto"), all_genes=True),
    "auto, adapted, one patient at a time": adapted(preset("auto"), one_at_a_time=True),
    "validate, multiview-cox": adapted(preset("multiview-cox")),
}


def by_disease(scores):
    """Average a table of C, with a row per (disease, ...), within each disease and over all."""
    return scores.groupby(level=0).mean().T.assign(All=scores.mean())


def score_pairs(all_pairs, methods):
    rows = {
        (pair.disease, *pair.names): {
            name: sk.concordance_index(pair.y_test, method(pair))
            for name, method in methods.items()
        }
        for pair in all_pairs
    }
    return pd.DataFrame(rows).T


def plain_predictions(all_pairs):
    """Print what `predict` does without `adapt`, and how far off its mean hazard is."""
    print("\nPlain predict\n\n| Training | Test | Response | Hazard ratio |\n|---|---|---|---|")
    for pair in all_pairs:
        model = sk.make_model("auto").fit(pair.X_train[pair.genes], pair.y_train)
        X = pair.X_test[pair.genes]
        right = np.exp(sk.adapt(model, X, rescale=["rna"]).predict(X)).mean()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UnfamiliarDataWarning)
            try:
                model.predict(X)
                response = "warns" if caught else "silent"
            except ValueError:
                response = "refuses"
        ratio = np.exp(model.set_params(scale__check=False).predict(X)).mean() / right
        print(f"| {pair.names[0]} | {pair.names[1]} | {response} | {ratio:.2f} |")


def leave_one_out(families, makers):
    """Train on all of a disease's cohorts but one, for the diseases that have three or more."""
    rows = {}
    for disease, family in families.items():
        if len(family) < 3:
            continue
        X, y = sk.combine_cohorts(family).to_xy("outcome")
        for name in family:
            held = (X[ORIGIN] == name).to_numpy()
            rows[disease, name] = {
                label: sk.adapt(make().fit(X[~held], y[~held]), X[held]).score(X[held], y[held])
                for label, make in makers.items()
            }
    return pd.DataFrame(rows).T


#: Each returns an unfitted model, to train on several cohorts.
JOINT_MODELS = {name: lambda name=name: sk.make_model(name) for name in ("auto", "multiview-cox")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="?", type=Path, help="simulated if absent")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--quick", action="store_true", help="only the first pair")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    families = read_families(args.families)
    all_pairs = list(pairs(families))[: 1 if args.quick else None]
    scores = score_pairs(all_pairs, {name: METHODS[name] for name in args.methods})
    print_table(f"Harrell's C over {len(scores)} pairs of cohorts", by_disease(scores), 4)
    plain_predictions(all_pairs)
    if len(joint := leave_one_out(families, JOINT_MODELS)):
        print_table(f"Harrell's C, leaving out each of {len(joint)} cohorts", by_disease(joint), 4)


if __name__ == "__main__":
    main()
