"""Held-out quality of DLVPM beside deep-lvpm 0.2.0, from the same settings and starting weights.

Each seed holds out 30% of a cohort's complete patients. The peer returns factors that repeat one
another, which raises their mean correlation across views, so scores are also given after the same
whitening for all.

    python benchmarks/dlvpm_quality.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan
"""

import argparse

import pandas as pd
from _cohorts import add_arguments, cohorts, print_table
from _deep_lvpm import StartFrom, fit_ours, fit_peer, make_peer, quality, scaled_split

OURS = {
    "Ours": {},
    "Ours, `whiten=True`": {"whiten": True},
    "Ours, `whiten=False, order=False`": {"whiten": False, "order": False},
}


def measure(X, y, k, epochs, seed):
    split = scaled_split(X, y, test_size=0.3, random_state=seed)
    yield "deep-lvpm", quality(fit_peer("DLVPM", split[0], epochs, k, seed=seed), *split)
    start = [StartFrom(make_peer("DLVPM", split[0], k, "cpu", seed))]
    for name, options in OURS.items():
        options = {"seed": seed, "callbacks": start, "layer_norm": True, **options}
        yield name, quality(fit_ours("DLVPM", split[0], epochs, k, **options), *split)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_arguments(parser)
    parser.add_argument("--components", type=int, nargs="+", default=[100, 16])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    seeds, epochs = (1, 2) if args.quick else (args.seeds, 100)
    means, details = [], {}
    for k in [4] if args.quick else args.components:
        runs = pd.DataFrame(
            {"fit": name, "cohort": cohort, "seed": seed, **scores}
            for cohort, X, y in cohorts(args, complete=True)
            for seed in range(seeds)
            for name, scores in measure(X, y, k, epochs, seed)
        )
        C = runs.pivot(index=["cohort", "seed"], columns="fit", values="C")
        gain = C.sub(C["deep-lvpm"], axis=0)
        table = runs.drop(columns=["cohort", "seed"]).groupby("fit", sort=False).mean()
        table = table.assign(**{"C minus the peer's": gain.mean(), "SE": gain.sem()})
        means.append(table.add_prefix(f"{k} factors: ", axis=0))
        for score in "Correlation", "C":
            by_cohort = runs.pivot_table(score, "fit", "cohort", sort=False)
            details[f"{score} by cohort, {k} factors"] = by_cohort
    print_table(f"Means over cohorts and {seeds} seeds", pd.concat(means))
    for title, table in details.items():
        print_table(title, table)


if __name__ == "__main__":
    main()
