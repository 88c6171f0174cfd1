"""What pre-training on other cancers gains in one cancer, over training from scratch and over PCA.

For each cancer with enough deaths, DLVPM and the VAE are trained on all the other cancers, with
their default settings. Every embedding has 16 components and the head is MultiViewCox. Scores are
Harrell's C for overall survival, from repeated five-fold cross-validation within the cancer.

    python benchmarks/pretraining.py cohorts/tcga_pancan
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from _cohorts import folds, print_table
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import sksurvomics as sk

CANCER, FINE_TUNING, SMALL = "strata__cancer_type", 10, 100


class Components:
    """PCA of all omics views side by side, with a missing view at its mean."""

    def fit(self, X, y=None):
        self.scaler = sk.ViewScaler(check=False).fit(X.filter(regex="^(?!clinical|strata)"))
        self.pca = PCA(16, random_state=0).fit(self.scaled(X))
        return self

    def scaled(self, X):
        return self.scaler.transform(X[self.scaler.feature_names_in_]).fillna(0)

    def transform(self, X):
        return pd.DataFrame(self.pca.transform(self.scaled(X)), X.index).add_prefix("latent__")


def embedders(X, y, quick):
    """Pre-train on these patients, and return functions that fit an embedding to one cancer."""
    options = {"random_state": 0} | ({"max_epochs": 2} if quick else {})
    components = Components().fit(X)
    fits = {"PCA": lambda X, y: Components().fit(X), "PCA, frozen": lambda X, y: components}
    for name, network in ("DLVPM", sk.DLVPM(16, **options)), ("VAE", sk.VAECox(**options)):
        scratch = make_pipeline(sk.ViewScaler(), network)
        frozen = sk.Pretrained(clone(scratch).fit(X, y), new_patients=True, random_state=0)
        fits[name] = scratch.fit
        fits[f"{name}, frozen"] = frozen.fit
        fits[f"{name}, fine-tuned"] = clone(frozen).set_params(max_epochs=FINE_TUNING).fit
    return fits


def fold_scores(fits, X, y, train, test):
    clinical = sk.ViewScaler(check=False).fit(X.iloc[train].filter(like="clinical__"))
    clinical = clinical.transform(X.filter(like="clinical__"))

    def score(table):
        return sk.MultiViewCox().fit(table.iloc[train], y[train]).score(table.iloc[test], y[test])

    yield "Clinical alone", "With clinical", score(clinical)
    for name, fit in fits.items():
        latent = fit(X.iloc[train], y[train]).transform(X).filter(like="latent__")
        yield name, "Omics alone", score(latent)
        yield name, "With clinical", score(latent.join(clinical))


def one_cancer(cohort, cancer, repeats, quick):
    warnings.simplefilter("ignore")  # of views that one cancer lacks
    others = cohort.to_x(strata="cancer_type").loc[lambda X: X[CANCER] != cancer]
    fits = embedders(others, cohort.to_y("os").reindex(others.index), quick)
    X, y = cohort.to_xy("os", strata="cancer_type")
    own = (X.pop(CANCER) == cancer).to_numpy()
    X, y, rows = X[own], y[own], []
    for seed in range(repeats):
        for train, test in folds(y, seed)[: 1 if quick else None]:
            few = np.random.default_rng(seed).permutation(train)[:SMALL]
            for size, used in ("all", train), (str(SMALL), few):
                for model, columns, c in fold_scores(fits, X, y, used, test):
                    rows.append((cancer, f"{columns}, {size} patients", model, c))
    return pd.DataFrame(rows, columns=["cancer", "setting", "model", "C"])


def simulated():
    cohort = sk.make_cohort(600, random_state=0)
    clinical = cohort.views["clinical"].assign(cancer_type=["A", "B", "C"] * 200)
    return sk.Cohort({**cohort.views, "clinical": clinical}, cohort.outcomes)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cohort", nargs="?", help="has the column cancer_type; simulated if absent")
    parser.add_argument("--deaths", type=int, default=150, help="the fewest in a held-out cancer")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    cohort = sk.read_cohort(args.cohort) if args.cohort else simulated()
    deaths = cohort.to_y("os")["event"].groupby(cohort.views["clinical"]["cancer_type"]).sum()
    cancers = deaths.index[deaths >= args.deaths] if args.cohort else deaths.index
    cancers = cancers[:2] if args.quick else cancers
    repeats = 1 if args.quick else args.repeats
    runs = Parallel(args.jobs)(delayed(one_cancer)(cohort, c, repeats, args.quick) for c in cancers)
    C = pd.concat(runs).pivot_table("C", ["setting", "cancer"], "model", sort=False)
    print_table(f"Mean C over {len(cancers)} cancers", C.groupby("setting", sort=False).mean().T)
    gains = pd.DataFrame(
        {
            f"{name} minus {reference}": C[name] - C[reference]
            for name in C.filter(regex="^(DLVPM|VAE), ")
            for reference in (name.partition(",")[0], "PCA")
        }
    ).groupby("setting", sort=False)
    print_table("Mean gain in C", gains.mean().T)
    print_table("Its standard error across cancers", gains.sem().T)
    by_cancer = C.loc["Omics alone, all patients"].dropna(axis=1).T
    print_table("C by cancer: omics alone, all patients", by_cancer)


if __name__ == "__main__":
    main()
