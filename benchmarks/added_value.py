"""The level, power and cost of added_value: on simulated nulls, and on real cohorts."""

import argparse
import time
import warnings

import _cohorts
import numpy as np
import pandas as pd

import sksurvomics as sk

NULLS = ("correlated features", "sparse mutations", "heavy tails", "follows a clinical column")


def simulate(rng, n_events, kind, width):
    """Simulate a cohort whose risk, which is curved, depends on the clinical columns alone."""
    n = round(n_events / 0.4)
    age, stage = rng.normal(size=n), rng.integers(0, 4, n)
    risk = 0.7 * age + 0.3 * (age**2 - 1) + 0.3 * stage
    death, end = rng.exponential(np.exp(-risk)), rng.exponential(0.37, n)
    omics = rng.normal(size=(n, width))
    if kind == "correlated features":
        omics += rng.normal(size=(n, 3)) @ rng.normal(0, 0.5, (3, width))
    elif kind == "sparse mutations":
        omics = rng.random((n, width)) < rng.uniform(0.003, 0.05, width)
    elif kind == "heavy tails":
        omics = rng.standard_t(1.5, (n, width))
    else:
        omics += np.outer(risk, rng.normal(size=width))
    X = pd.DataFrame(omics, dtype=np.float32).add_prefix("assay__")
    X = X.assign(clinical__age=age, clinical__stage=np.array(["I", "II", "III", "IV"])[stage])
    return X, sk.make_outcome(death < end, np.minimum(death, end))


def level(runs, events):
    rng, table = np.random.default_rng(0), pd.DataFrame(index=NULLS)
    for n_events in events:
        for kind in NULLS:
            cohorts = (simulate(rng, n_events, kind, (10, 300)[run % 2]) for run in range(runs))
            rejected = [sk.added_value(X, y).pvalue["all"] < 0.05 for X, y in cohorts]
            table.loc[kind, f"{n_events} events"] = np.mean(rejected)
    _cohorts.print_table(f"True nulls rejected at 0.05, in {runs} simulated cohorts each", table)


def seconds(function, *arguments):
    function(*arguments)
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def shuffled(X, rng):
    """Move the omics values to other patients, which leaves them no information."""
    omics = X.columns[~X.columns.str.startswith("clinical__")]
    moved = X[omics].iloc[rng.permutation(len(X))].set_axis(X.index)
    return pd.concat([moved, X.drop(columns=omics)], axis=1)


def cohorts(args):
    rng, rows = np.random.default_rng(0), {}
    for name, X, y in _cohorts.cohorts(args):
        rows[name] = {
            "p, all views": sk.added_value(X, y).pvalue["all"],
            "cost in auto fits": seconds(sk.added_value, X, y)
            / seconds(sk.make_model("auto").fit, X, y),
        }
        if args.gene_sets:
            tests = [
                sk.added_value(shuffled(X, rng), y, args.gene_sets) for _ in range(args.shuffles)
            ]
            rows[name]["shuffled: sets with p < 0.05"] = np.mean(
                [(t.pvalue < 0.05).mean() for t in tests]
            )
            rows[name]["shuffled: runs with a discovery"] = np.mean(
                [(t.pvalue_adjusted < 0.05).any() for t in tests]
            )
    _cohorts.print_table("Added value on each cohort", pd.DataFrame(rows).T)


def pathway_cost(gene_sets):
    from sksurvomics.core.gene_sets import read_gene_sets

    genes = sorted({gene for members in read_gene_sets(gene_sets).values() for gene in members})
    X, y = sk.make_cohort(500, {"rna": ("continuous", 20_000)}, missing=0, random_state=0).to_xy(
        "os"
    )
    X = X.rename(
        columns=dict(zip(X.filter(like="rna__"), [f"rna__{g}" for g in genes], strict=False))
    )
    ratio = seconds(sk.added_value, X, y, gene_sets) / seconds(sk.make_model("auto").fit, X, y)
    count = len(sk.added_value(X, y, gene_sets))
    title = "Gene sets on 500 × 20,000, simulated"
    _cohorts.print_table(title, pd.DataFrame({"cost in auto fits": [ratio]}, [f"{count} sets"]), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    _cohorts.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=1000, help="simulated cohorts for each null")
    parser.add_argument("--gene-sets", help="a GMT file")
    parser.add_argument("--shuffles", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.runs:
        level(*((2, [25]) if args.quick else (args.runs, [25, 100, 500])))
    cohorts(args)
    if args.gene_sets:
        pathway_cost(args.gene_sets)
