"""Held-out C of large networks trained in bfloat16, minus that in float32, on the same folds.

python benchmarks/precision.py cohorts/ --endpoint tcga_brca=pfi --skip tcga_pancan
"""

import argparse

import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from sklearn.model_selection import cross_val_score

from sksurvomics import make_model

LARGE = {
    "dlvpm": ("embed", {"encoder": "residual", "width": 256}),
    "deep-cox": ("cox", {"width": 256}),
    "vae": ("cox", {"width": 256}),
}


def scores(name, precision, X, y, quick):
    model, (step, settings) = make_model(name, random_state=0), LARGE[name]
    model[step].set_params(**settings, precision=precision, **{"max_epochs": 2} if quick else {})
    return cross_val_score(model, X, y, cv=folds(y), n_jobs=-1, error_score="raise")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    args = parser.parse_args()
    data, rows = list(cohorts(args)), {}
    for name in LARGE:
        single, half = (
            pd.Series([c for _, X, y in data for c in scores(name, precision, X, y, args.quick)])
            for precision in ("float32", "bfloat16")
        )
        rows[name] = {
            "float32": single.mean(),
            "bfloat16": half.mean(),
            "Difference": (half - single).mean(),
            "SE": (half - single).sem(),
        }
    print_table(f"Mean C over five folds of {len(data)} cohort(s)", pd.DataFrame(rows).T, 4)


if __name__ == "__main__":
    main()
