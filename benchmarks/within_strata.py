"""Compare models on a mixed cohort twice: over all patients, and within strata.

python benchmarks/within_strata.py FOLDER [--strata cancer_type] [--endpoint os] [--quick]
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksurvomics import PenalizedCox, RepeatedSurvivalKFold, ViewScaler, compare, read_cohort


def cell(row):
    return f"{row.c_index:.3f} ({row.ci_lower:.3f} to {row.ci_upper:.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a cohort folder")
    parser.add_argument("--strata", default="cancer_type", help="a clinical column")
    parser.add_argument("--endpoint", default="os")
    parser.add_argument("--models", nargs="+", default=["multiview-cox"], help="preset names")
    parser.add_argument("--repeats", type=int, default=2, help="of five folds")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--output", help="a run folder, to resume from")
    parser.add_argument("--quick", action="store_true", help="every 20th patient, one repeat")
    args = parser.parse_args()

    cohort = read_cohort(args.folder)
    rows = slice(None, None, 20 if args.quick else 1)
    X_within, y = cohort.to_xy(args.endpoint, strata=args.strata)
    X_within, y = X_within[rows], y[rows]
    # The same patients and folds both times; plainly, the stratum is one more clinical column.
    X_plain = X_within.rename(columns={f"strata__{args.strata}": f"clinical__{args.strata}"})
    cv = RepeatedSurvivalKFold(5, 1 if args.quick else args.repeats, random_state=0)
    folds = list(cv.split(X_within, y))
    label = FunctionTransformer(
        pd.DataFrame.filter, kw_args={"items": [f"clinical__{args.strata}"]}
    )
    alone = {f"{args.strata} alone": make_pipeline(label, ViewScaler(), PenalizedCox())}
    models = {name: name for name in args.models}
    options = {"y": y, "cv": folds, "n_jobs": args.jobs, "output": args.output}
    plain = compare(models | alone, X_plain, endpoint=args.endpoint, **options)
    within = compare(models, X_within, endpoint=f"{args.endpoint}-within", **options)

    print(f"{len(y):,} patients, {y['event'].sum():,} events, {len(folds)} folds\n")
    print(f"| Model | C, all pairs | vs clinical | C, within {args.strata} | vs clinical |")
    print("|---|---|---|---|---|")
    for name in plain.summary.index:
        cells = [name]
        for summary in plain.summary, within.summary:
            row = summary.loc[name] if name in summary.index else None
            cells += ["", ""] if row is None else [cell(row), f"{row.delta_vs_clinical:+.3f}"]
        print(f"| {' | '.join(cells)} |")
    print(f"\nAll pairs: {plain.verdict()}\n\nWithin strata: {within.verdict()}")


if __name__ == "__main__":
    main()
