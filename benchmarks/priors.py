"""What the pan-cancer prior gains and costs, and what a 20-gene signature keeps.

python benchmarks/priors.py cohorts/ --families families/ --skip metabric tcga_pancan

It downloads the prior. The cohorts must be TCGA's, in folders named after their cancers.
"""

import argparse
import warnings
from pathlib import Path

import _cohorts
import external
import numpy as np
import pandas as pd
from _timing import fastest
from sklearn.model_selection import StratifiedShuffleSplit

import sksurvomics as sk

SIZES = (50, 100, 200)


def with_prior(name, make_prior):
    return external.adapted(lambda pair: sk.make_model(name, prior=make_prior()))


def other_cohorts(families):
    prior, rng = sk.fetch_pancancer_prior(), np.random.default_rng(0)
    scores = pd.Series(prior.scores, prior.features)
    methods = {
        "auto": with_prior("auto", lambda: None),
        "auto, with the prior": with_prior("auto", lambda: prior),
        "auto, with the prior reversed": with_prior("auto", lambda: sk.Prior(-scores)),
        "signature": with_prior("signature", lambda: None),
        "signature, with the prior": with_prior("signature", lambda: prior),
    }
    pairs = list(external.pairs(families))
    table = external.score_pairs(pairs, methods)
    shuffled = with_prior("auto", lambda: sk.Prior(scores.set_axis(rng.permutation(scores.index))))
    draws = external.score_pairs(pairs, dict.fromkeys(range(3), shuffled))
    table.insert(3, "auto, with the prior shuffled", draws.mean(axis=1))
    gains = table.drop(columns="auto").sub(table["auto"], axis=0)
    _cohorts.print_table(
        f"Harrell's C minus auto's, over {len(pairs)} pairs", external.by_disease(gains), 4
    )
    makers = {
        "auto": lambda: sk.make_model("auto"),
        "auto, with the prior": lambda: sk.make_model("auto", prior=prior),
    }
    joint = external.leave_one_out(families, makers)
    _cohorts.print_table(
        f"Harrell's C, leaving out each of {len(joint)} cohorts", external.by_disease(joint), 4
    )
    within = {
        (disease, name): {
            label: mean_c(make, *cohort.to_xy("outcome"), None) for label, make in makers.items()
        }
        for disease, family in families.items()
        for name, cohort in family.items()
    }
    _cohorts.print_table(
        "Harrell's C, cross-validated within each cohort",
        external.by_disease(pd.DataFrame(within).T),
        4,
    )


def mean_c(make, X, y, size, repeats=20):
    """Train on `size` patients, or on four fifths, and test on the rest."""
    splitter = StratifiedShuffleSplit(repeats, train_size=size or 0.8, random_state=0)
    splits = splitter.split(y, y["event"])
    return np.mean([make().fit(X.iloc[a], y[a]).score(X.iloc[b], y[b]) for a, b in splits])


def learning_curves(args):
    plain, gains, costs = {}, {}, {}
    for name, X, y in _cohorts.cohorts(args):
        X = X.filter(regex="^(rna|clinical)__")
        assayed = X.filter(like="rna__").notna().any(axis=1).to_numpy()
        X, y = X[assayed], y[assayed]
        models = [sk.make_model("auto", prior=p) for p in (None, sk.fetch_pancancer_prior(name))]
        without, with_it = (
            pd.Series(
                {
                    str(size or "four fifths"): mean_c(lambda m=m: m, X, y, size)
                    for size in (*SIZES, None)
                }
            )
            for m in models
        )
        plain[name], gains[name] = without, with_it - without
        seconds = [fastest(lambda m=m, X=X, y=y: m.fit(X, y))[0] for m in models]
        costs[name] = {"time with the prior, over without": seconds[1] / seconds[0]}
    for title, rows in {
        "Harrell's C of auto on clinical data and RNA, by training patients": plain,
        "The prior's gain in C, by training patients": gains,
        "The prior's cost": costs,
    }.items():
        table = pd.DataFrame(rows)
        _cohorts.print_table(title, table.assign(Mean=table.mean(axis=1)).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    _cohorts.add_arguments(parser)
    parser.add_argument("--families", type=Path, help="as for external.py")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.families:
        other_cohorts(external.read_families(args.families))
    if args.cohorts:
        learning_curves(args)
