"""Score every preset beside the peers, on the same folds of each cohort. A rerun resumes.

python benchmarks/accuracy.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan --jobs 2
"""

import argparse
from pathlib import Path

import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from accuracy_peers import PEERS

from sksurvomics import PRESETS, compare

MAIN = ["auto", "signature", "cca", "dlvpm", "deep-cox", "linear-cox", "clinical", "Coxnet"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--models", nargs="+", choices=[*PRESETS, *PEERS], metavar="MODEL")
    parser.add_argument(
        "--repeats", type=int, default=1, help="of five folds, with seeds 0, 1, ..."
    )
    parser.add_argument("--without", metavar="VIEW", help="leave a view out; use another --output")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--output", type=Path, default=Path("build/accuracy"))
    args = parser.parse_args()

    names = args.models or (["auto", "Coxnet"] if args.quick else [*PRESETS, *PEERS])
    if args.without == "clinical":
        names = [name for name in names if "clinical" not in name.lower()]
    models, summaries = {name: PEERS.get(name, name) for name in names}, {}
    if "clinical" in models:  # in a comparison, that name is the flexible baseline's
        models["Plain clinical Cox"] = models.pop("clinical")
    for name, X, y in cohorts(args):
        if args.without:
            X = X.loc[:, ~X.columns.str.startswith(f"{args.without}__")]
        cv = [fold for seed in range(args.repeats) for fold in folds(y, seed)]
        result = compare(models, X, y, cv=cv, n_jobs=args.jobs, output=args.output / name)
        summaries[name] = result.summary
        for failure in result.failures.itertuples():
            print(f"{failure.model} failed on {name}: {failure.error}")

    def by_cohort(column):
        table = pd.DataFrame({name: summary[column] for name, summary in summaries.items()})
        return table.assign(Mean=table.mean(axis=1, skipna=False))

    c_index = by_cohort("c_index").sort_values("Mean", ascending=False)
    gains = by_cohort("delta_vs_clinical")
    means = {
        "C": c_index.Mean,
        "Over the clinical baseline": gains.Mean,
        "The same, worst cohort": gains.min(axis=1),
        "Integrated Brier": by_cohort("integrated_brier").Mean,
        "Fit, s": by_cohort("fit_time").Mean,
    }
    table = pd.DataFrame(means).loc[c_index.index].dropna(how="all", axis=1)
    print_table("Means over the cohorts", table, 4)
    print_table("Harrell's C of the main models", c_index[c_index.index.isin(MAIN)])
    print_table("Harrell's C", c_index)
    print_table("Integrated Brier score", by_cohort("integrated_brier").loc[c_index.index], 4)


if __name__ == "__main__":
    main()
