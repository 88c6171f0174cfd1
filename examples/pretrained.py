"""Train DLVPM and the VAE on other cancers, save them, and use them in one cancer's pipeline.

python examples/pretrained.py                                 # a simulated cohort
python examples/pretrained.py tcga_pancan/ --cancer KIRC      # needs the column cancer_type
"""

import argparse

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", nargs="?")
parser.add_argument("--cancer", default="A", help="the one to leave out of pre-training")
parser.add_argument("--quick", action="store_true")
args = parser.parse_args()

if args.folder:
    cohort = sk.read_cohort(args.folder)
else:
    print("The cohort is simulated.")
    views = {"rna": ("count", 40), "protein": ("continuous", 20)}
    simulated = sk.make_cohort(400 if args.quick else 2000, views, random_state=0)
    clinical = simulated.views["clinical"]
    clinical = clinical.assign(cancer_type=list("ABCD") * (len(clinical) // 4))
    outcomes = simulated.outcomes.sample(frac=0.8, random_state=0)  # the rest have only assays
    cohort = sk.Cohort({**simulated.views, "clinical": clinical}, outcomes)
cancer = cohort.views["clinical"]["cancer_type"]
if args.cancer not in set(cancer):
    parser.error(f"Choose --cancer from {', '.join(sorted(set(cancer.dropna())))}.")

# Pre-train on everyone else who has an assay. A blank row of y means that the outcome is unknown.
# With strata, the VAE learns what predicts survival within a cancer, and not which cancer it is.
others = cohort.to_x(strata="cancer_type").loc[lambda X: X["strata__cancer_type"] != args.cancer]
outcomes = cohort.to_y("os").reindex(others.index)
print(f"Pre-training on {len(others)} patients, {outcomes['time'].count()} with an outcome.")
options = {"random_state": 0} | ({"max_epochs": 2} if args.quick else {})
for name, network in ("dlvpm", sk.DLVPM(**options)), ("vae", sk.VAECox(**options)):
    pretrained = make_pipeline(sk.ViewScaler(), network).fit(others, outcomes)
    sk.save_model(pretrained, f"pretrained-{name}.skops")

# In the one cancer, a search inside each training fold chooses between frozen and fine-tuned.
X, y = cohort.to_xy("os")
own = (X.pop("clinical__cancer_type") == args.cancer).to_numpy()
X, y = X[own], y[own]
models = {"dlvpm from scratch": sk.make_model("dlvpm").set_params(embed=sk.DLVPM(**options))}
for name in "dlvpm", "vae":
    embed = sk.Pretrained(sk.load_model(f"pretrained-{name}.skops"), new_patients=True)
    models[f"pre-trained {name}"] = GridSearchCV(
        Pipeline([("embed", embed), ("cox", sk.MultiViewCox())]),
        {"embed__max_epochs": [0, 1 if args.quick else 10]},
        scoring=sk.concordance_scorer,
        cv=sk.RepeatedSurvivalKFold(2 if args.quick else 3, 1),
    )
result = sk.compare(models, X, y, cv=sk.RepeatedSurvivalKFold(2 if args.quick else 5, 1))
print(result.summary[["c_index", "ci_lower", "ci_upper"]].round(3))
