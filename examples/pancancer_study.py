"""The pan-cancer comparison of deep-lvpm's survival tutorial, on complete cases and one split.

python examples/pancancer_study.py dlvpm_tcga_survival_demo.zip   # with its own split
python examples/pancancer_study.py tcga_pancan/                   # with a seeded 80/20 split
python examples/pancancer_study.py --quick                        # a simulated cohort
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics import plotting

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("source", nargs="?", type=Path, help="the archive or a cohort folder")
parser.add_argument("--endpoint", help="pfi, or pfs when simulated")
parser.add_argument("--output", type=Path, default=Path("pancancer-run"))
parser.add_argument("--jobs", type=int)
parser.add_argument("--quick", action="store_true", help="tiny networks, two epochs")
args = parser.parse_args()

archive = args.source is not None and args.source.is_file()
if args.source is None:
    print("No source given: using a simulated cohort.")
    cohort = sk.make_cohort(200 if args.quick else 2000, random_state=0)
else:
    cohort = sk.fetch_pancancer_demo(args.source) if archive else sk.read_cohort(args.source)
endpoint = args.endpoint or ("pfi" if args.source else "pfs")
X, y = cohort.to_xy(endpoint, complete=True)
splitter = sk.RepeatedSurvivalKFold(5, 1, random_state=42)
train, test = cohort.fixed_split(X)[0] if archive else next(splitter.split(X, y))

# The study's models see omics alone. The archive's views are already scaled.
front = [sk.SelectViews(drop="clinical"), *([] if archive else [sk.ViewScaler()])]
network = dict(
    encoder="residual", width=8 if args.quick else 256, depth=1, dropout=0.3, input_dropout=0,
    activation="gelu", layer_norm=True, max_epochs=2 if args.quick else 100, batch_size=1024,
    lr=1e-4, cooldown=0, validation_fraction=0, random_state=42,
)  # fmt: skip
shared = dict(network, n_components=4 if args.quick else 100)
representations = [
    sk.DLVPM(**shared, orthogonalization="zca", order=True, missing_strategy="project"),
    sk.CLIP(**shared, order=False, temperature=0.07),
    sk.VICReg(**shared, order=False, invariance_weight=25, variance_weight=25, covariance_weight=1),
    sk.LeJEPA(**shared, order=False, sigreg_weight=0.05, n_slices=64),
    sk.DGCCA(**shared, ridge=1e-3),
]
direct = sk.DeepCox(
    **network, risk_widths=(128, 64), risk_activation="relu", risk_batch_norm=True,
    risk_dropout=0.6, clinical_start=False, weight_decay=0.02,
)  # fmt: skip
models = {type(r).__name__: make_pipeline(*front, r, sk.PenalizedCox(0.1)) for r in representations}
models["Neural Cox"] = make_pipeline(*front, direct)
models["Linear Cox"] = make_pipeline(*front, sk.PenalizedCox(0.002 * y["event"][train].mean()))
models["auto"] = "auto"

result = sk.compare(
    models, X, y, cv=[(train, test)], endpoint=endpoint, confidence_level=0.9,
    n_jobs=args.jobs, output=args.output, random_state=43,
)  # fmt: skip
print(result, result.pairwise.round(4).to_string(index=False), sep="\n\n")
plotting.plot_comparison(result).save(args.output / "bootstrap.pdf")
plotting.plot_pairwise(result).save(args.output / "pairwise.pdf")

if "clinical__cancer_type" in X:
    # The same predictions, with each patient compared only with others of the same cancer.
    risks = result.predictions.pivot(index="patient", columns="model", values="risk").loc[
        X.index[test]
    ]
    within = sk.bootstrap_concordance(
        y[test], dict(risks.items()), confidence_level=0.9, random_state=43,
        strata=X["clinical__cancer_type"].iloc[test],
    )  # fmt: skip
    table = pd.DataFrame(
        {"c_index": within.c_index, "ci_lower": within.ci_lower, "ci_upper": within.ci_upper}
    )
    table.to_csv(args.output / "within_cancer_type.csv")
    print(f"\nWithin cancer types:\n{table.round(3)}")

dlvpm = models["DLVPM"].fit(X.iloc[train], y[train])
for factor in 0, 1:
    attributions = sk.explain(dlvpm, X.iloc[test], background=X.iloc[train], target=factor)
    attributions.to_tsv(args.output / f"factor_{factor}_top10.tsv", n=10)
    plotting.plot_top_features(attributions, n=10).save(args.output / f"factor_{factor}_top10.pdf")
print(f"\nTables and figures are in {args.output}")
