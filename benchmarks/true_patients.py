"""Count how often the scaler refuses true patients, and how often it refuses altered ones.

python benchmarks/true_patients.py cohorts/ --endpoint tcga_brca=pfi
"""

import argparse
import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table

from sksurvomics import ViewScaler
from sksurvomics.core.views import parse_views
from sksurvomics.preprocessing import UnfamiliarDataWarning

ALTERATIONS = {
    "a view unlogged": lambda block: 2 ** block.clip(upper=30),
    "a view 2 deviations higher, in 5 patients": lambda block: block + 2 * spread(block),
    "a view times 10": lambda block: block * 10,
    "half a view blank": lambda block: block.assign(**dict.fromkeys(block.columns[::2], np.nan)),
}


def spread(block):
    return (block.quantile(0.84) - block.quantile(0.16)) / 2


def response(scaler, X, show=None):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnfamiliarDataWarning)
        try:
            scaler.transform(X)
        except ValueError as error:
            if show:
                print(f"Refused {show}: {error}")
            return "refused"
    return "warned" if caught else "passed"


def most_extreme(scaled, count):
    """Return the patients who are furthest from the mean, and nearest to it, in each view."""
    data, ids = parse_views(scaled), set()
    for view in data.features:
        distance = (data.frame(view) ** 2).mean(axis=1).dropna()
        ids |= {*distance.nlargest(count).index, *distance.nsmallest(1).index}
    return sorted(ids)


def extreme_groups(scaled, size):
    """Yield the patients with the highest values in each view, and those with the lowest."""
    data = parse_views(scaled)
    for view in data.omics:
        level = data.frame(view).mean(axis=1).dropna()
        yield from (level.nlargest(size).index, level.nsmallest(size).index)


def trials(name, X, y, quick):
    """Yield the kind of each trial, and the scaler's response."""
    for train, test in folds(y)[: 1 if quick else None]:
        scaler, held = ViewScaler().fit(X.iloc[train]), X.iloc[test]
        yield "a held-out fold", response(scaler, held, f"a fold of {name}")
        scaled = scaler.set_params(check=False).transform(held)
        scaler.set_params(check=True)
        for patient in most_extreme(scaled, 3):
            yield "an extreme patient alone", response(scaler, held.loc[[patient]], patient)
        for size in 2, 3, 5, 9:
            for group in extreme_groups(scaled, size):
                yield "2 to 9 extreme patients", response(scaler, held.loc[group], f"{list(group)}")
    data = parse_views(held)
    for view in [view for view in data.omics if data.frame(view).stack().nunique() > 10]:
        for kind, alter in ALTERATIONS.items():
            altered = pd.concat(
                [held.drop(columns=data.names(view)), alter(data.frame(view))], axis=1
            )
            few = altered[data.present(view)][:5]
            yield kind, response(scaler, few if "5 patients" in kind else altered)
    everyone = ViewScaler().fit(X)
    groups = {column: X[column] for column in X.select_dtypes(exclude="number")}
    if X.index.str.startswith("TCGA-").all():
        groups["site"] = X.index.str[5:7].to_series(index=X.index)
    for column, labels in groups.items():
        for label in labels.value_counts().index[: 1 if quick else 40]:
            inside, what = (labels == label).to_numpy(), f"{name}, {column} = {label}"
            yield "a subgroup of the training table", response(everyone, X[inside], what)
            if (~inside).sum() >= 50 and column != "site":
                scaler = ViewScaler().fit(X[~inside])
                yield (
                    "a subtype or cancer left out",
                    response(scaler, X[inside], f"{what}, left out"),
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    args = parser.parse_args()
    counts = defaultdict(Counter)
    for name, X, y in cohorts(args):
        for kind, found in trials(name, X, y, args.quick):
            counts[kind][found] += 1
    table = pd.DataFrame(counts).T.reindex(columns=["passed", "warned", "refused"]).fillna(0)
    print_table("Trials", table, 0)


if __name__ == "__main__":
    main()
