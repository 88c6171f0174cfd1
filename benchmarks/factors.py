"""How well the views' factors agree in new patients, beside MOFA+, cca-zoo and deep-lvpm.

    python benchmarks/factors.py cohorts/ --endpoint tcga_brca=pfi --downloads downloads/

Every method gets eight factors and the scaled omics views, trains on four of five folds and is
scored on the fifth. tcga_pancan trains on 4,000 patients and is scored on 1,000. The further
cohorts are its larger cancers that are not among the others, and the glioma, gbmlgg and kirc
downloads. Stability is the mean absolute correlation of each factor between two seeds. Seconds
are CPU time. The peers need mofapy2, cca-zoo and deep-lvpm.
"""

import argparse
import contextlib
import io
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from _deep_lvpm import blocks, fit_peer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.representation import agreement

K = 8
OURS = dict(cca="MultiViewCCA", dlvpm="DLVPM", dgcca="DGCCA", vicreg="VICReg", lejepa="LeJEPA")
OURS["clip"] = "CLIP"
FURTHER = "COAD", "HNSC", "LUSC", "OV", "SARC", "SKCM", "STAD", "UCEC"


def ours(name, X, k, seed):
    model = getattr(sk, name)(k, **{} if name == "MultiViewCCA" else {"random_state": seed}).fit(X)
    return lambda new: list(model.transform_views(new).values())


def mofa(X, k, seed):
    """Gaussian views and fast convergence. A new patient gets each view's posterior mean."""
    from mofapy2.run.entry_point import entry_point

    views = [x.astype(float) for x in blocks(X)]
    with contextlib.redirect_stdout(io.StringIO()):
        run = entry_point()
        run.set_data_matrix([[x] for x in views], likelihoods=["gaussian"] * len(views))
        run.set_model_options(factors=k)
        run.set_train_options(convergence_mode="fast", seed=seed + 1, dropR2=None, quiet=True)
        run.build()
        run.run()
    maps, nodes = [], run.model.nodes
    for W, tau in zip(nodes["W"].getExpectation(), nodes["Tau"].getExpectation(), strict=True):
        weighted = tau[0][:, None] * W
        maps.append(weighted @ np.linalg.inv(W.T @ weighted + np.eye(k)))
    return lambda new: [x @ to_factors for x, to_factors in zip(blocks(new), maps, strict=True)]


def cca_zoo(X, k, seed):
    """GCCA with missing views at their mean, and the shrinkage that is best on an inner fifth."""
    from cca_zoo.linear import GCCA

    def fit(X, shrinkage):
        model = GCCA(k, shrinkage=shrinkage).fit(
            [np.nan_to_num(x).astype(float) for x in blocks(X)]
        )
        return lambda new: model.transform([np.nan_to_num(x).astype(float) for x in blocks(new)])

    inner = np.arange(len(X)) % 5 == 0
    best = max([0.1, 0.5, 0.8, 0.95], key=lambda c: score(fit(X[~inner], c), X[inner]))
    return fit(X, best)


def deep_lvpm(X, k, seed):
    return fit_peer("DLVPM", X, epochs=100, k=k, seed=seed)


METHODS = {name: partial(ours, name) for name in OURS.values()}
PEERS = {"cca-zoo": cca_zoo, "MOFA+": mofa, "deep-lvpm": deep_lvpm}


def factors(embed, X):
    """Return views × patients × factors, NaN where a view is missing."""
    missing = np.array([np.isnan(x[:, :1]) for x in blocks(X)])
    return np.where(missing, np.nan, np.array(embed(X)))


def score(embed, X):
    return agreement(dict(enumerate(factors(embed, X)))).mean(axis=None)


def scaled(train, test):
    train, test = (X.filter(regex="^(?!clinical__)") for X in (train, test))
    scaler = sk.ViewScaler(check=False).fit(train)
    train = scaler.transform(train).dropna(axis=1, how="all").dropna(how="all")
    return train, scaler.transform(test)[train.columns].dropna(how="all")


def measure(method, train, test, k=K, stability=False):
    start = time.process_time()
    embed = method(train, k, 0)
    found = {"Seconds": time.process_time() - start, "Agreement": score(embed, test)}
    if stability:
        first, second = (np.nanmean(factors(e, test), axis=0) for e in (embed, method(train, k, 1)))
        found["Stability"] = np.abs(np.corrcoef(first.T, second.T).diagonal(k)).mean()
    return found


def curved(n=1000):
    """Simulate two views of 40 features: one linear in four factors, and one in their squares."""
    rng = np.random.default_rng(1)
    z = rng.normal(size=(n + 1000, 4))
    views = [f @ rng.normal(size=(4, 40)) / 2 for f in (z, (z**2 - 1) / 2**0.5)]
    names = [f"{view}__{j}" for view in "ab" for j in range(40)]
    X = pd.DataFrame(np.hstack(views) + 0.7 * rng.normal(size=(len(z), 80)), columns=names)
    return scaled(X[:n], X[n:])


def hidden_rna(train, test):
    """Return the R² of RNA that is hidden from new patients, by each way of filling it in."""
    genes = train.columns[train.columns.str.startswith("rna__")]
    test = test[test[genes[0]].notna() & test.drop(columns=genes).notna().any(axis=1)]
    hidden = test.mask(np.tile(test.columns.isin(genes), (len(test), 1)))
    filled, stated = sk.impute_views(sk.MultiViewCCA(K).fit(train), hidden, return_r2=True)
    error = ((test[genes] - filled[genes]) ** 2).mean()
    return {
        "All genes together": 1 - error.sum() / (test[genes] ** 2).mean().sum(),
        "Mean over genes": (1 - error / test[genes].var(ddof=0)).mean(),
        "The same, as `return_r2` states it": stated[genes].mean(),
    }


def further_cohorts(X, y, downloads):
    for cancer in FURTHER:
        rows = (X["clinical__cancer_type"] == cancer).to_numpy()
        yield cancer, X[rows].drop(columns="clinical__cancer_type"), y[rows]
    if downloads:
        options = {"data_home": downloads, "progress": False}
        yield "glioma", *sk.fetch_glioma(**options).to_xy("os")
        for cancer in "gbmlgg", "kirc":
            yield cancer, *sk.fetch_tcga(cancer, cdr=False, **options).to_xy("os")


def concordance(preset, X, y):
    model = make_pipeline(sk.ViewScaler(check=False), *sk.make_model(preset, 0)[1:])
    return cross_val_score(model, X, y, cv=folds(y), error_score="raise").mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_arguments(parser)
    parser.add_argument("--downloads", help="the cache folder of fetch_glioma and fetch_tcga")
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of views that one cancer lacks
    groups, pancan = {"Cohorts": {name: (X, y) for name, X, y in cohorts(args)}}, None
    if "tcga_pancan" in groups["Cohorts"]:
        X, y = groups["Cohorts"].pop("tcga_pancan")
        order = np.random.default_rng(args.fold).permutation(len(X))
        pancan = scaled(X.iloc[order[:4000]], X.iloc[order[4000:5000]])
        groups["Further"] = {name: xy for name, *xy in further_cohorts(X, y, args.downloads)}
    splits = {
        (group, name): scaled(*(X.iloc[rows] for rows in folds(y)[args.fold]))
        for group, members in groups.items()
        for name, (X, y) in members.items()
    }
    rows, by_cohort, simulated = {}, {}, curved(100 if args.quick else 1000)
    for name, method in (METHODS | ({} if args.no_peers or args.quick else PEERS)).items():
        on_curve = measure(method, *simulated, k=4)["Agreement"]  # also loads the code
        runs = {key: measure(method, *split, stability=True) for key, split in splits.items()}
        runs = pd.DataFrame(runs).T
        by_cohort[name], means = runs["Agreement"].droplevel(0), runs.groupby(level=0).mean()
        rows[name] = dict(means.loc["Cohorts", ["Agreement", "Stability", "Seconds"]])
        if pancan:
            rows[name]["Further cohorts"] = means.loc["Further", "Agreement"]
            rows[name]["Their stability"] = means.loc["Further", "Stability"]
            rows[name]["tcga_pancan"] = measure(method, *pancan)["Agreement"]
        rows[name]["Simulated curve"] = on_curve
    print_table("Held-out agreement", pd.DataFrame(rows).T)
    print_table("By cohort", pd.DataFrame(by_cohort))
    r2 = {name: hidden_rna(*splits["Cohorts", name]) for name in groups["Cohorts"]}
    print_table("R² of hidden RNA", pd.DataFrame(r2).assign(Mean=lambda t: t.mean(axis=1)))
    C = {
        group: {p: np.mean([concordance(p, *xy) for xy in members.values()]) for p in OURS}
        for group, members in groups.items()
    }
    print_table("Mean C of the presets over five folds", pd.DataFrame(C).T, 4)


if __name__ == "__main__":
    main()
