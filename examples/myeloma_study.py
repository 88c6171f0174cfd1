"""The myeloma study's workflow: a supervised VAE under repeated folds, for two endpoints.

python examples/myeloma_study.py                  # a simulated cohort of the study's shape
python examples/myeloma_study.py commpass/ --jobs 8
python examples/myeloma_study.py tcga_kirc/ --endpoints os pfi --repeats 1
"""

import argparse
from pathlib import Path

from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import sksurvomics as sk
from sksurvomics import plotting

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cohort", nargs="?", help="a folder; simulated by default")
parser.add_argument("--endpoints", nargs="+", default=["os", "pfs"])
parser.add_argument("--repeats", type=int, default=10, help="of five folds")
parser.add_argument("--output", type=Path, default=Path("myeloma-run"))
parser.add_argument("--jobs", type=int)
parser.add_argument("--quick", action="store_true", help="two folds, two epochs, PCA for UMAP")
args = parser.parse_args()

if args.cohort:
    cohort = sk.read_cohort(args.cohort)
else:
    print("No cohort given: using a simulated one, whose stage stands for ISS.")
    views = {
        "rna": ("count", 50 if args.quick else 1000), "cnv": ("continuous", 160),
        "gistic": ("continuous", 40), "signature": ("continuous", 10),
        "fish": ("binary", 8), "igh": ("binary", 4),
    }  # fmt: skip
    cohort = sk.make_cohort(150 if args.quick else 800, views, missing=0.08, random_state=0)

plotting.plot_coverage(cohort).save(args.output / "upset.pdf")
omics = [view for view in cohort.views if view != "clinical"]
if binary := [view for view in omics if cohort.views[view].fillna(0).isin([0, 1]).all(axis=None)]:
    clinical = cohort.views.get("clinical", ())
    tracks = [name for name in ("age", "sex", "stage", "iss") if name in clinical]
    plotting.plot_oncoprint(cohort, binary, tracks=tracks).save(args.output / "oncoprint.pdf")

widths = {"rna": 64, "cnv": 16, "gistic": 8, "signature": 2, "fish": 2, "igh": 1}
vae = sk.VAECox(
    n_components=16, encoder="mlp", depth=1, input_dropout=0,
    width={view: widths.get(view, 16) for view in omics},
    activation="leaky_relu", decoder_activation="leaky_relu",
    risk_widths=(4,), risk_activation="tanh", clinical_start=False, kl_weight=1, cox_weight=1,
    lr=1e-4, batch_size=128, max_epochs=2 if args.quick else 300, burn_in=50, patience=20,
    random_state=0,
)  # fmt: skip
study = Pipeline([("scale", sk.ViewScaler()), ("vae", vae)])
# Tuned inside each training fold. The manual lists the study's whole grid.
grid = {"vae__n_components": [4, 16], "vae__lr": [1e-3] if args.quick else [3e-4, 1e-3]}
inner = sk.RepeatedSurvivalKFold(2 if args.quick else 3, 1, random_state=0)
models = {
    "study": study,
    "tuned": GridSearchCV(study, grid, cv=inner, scoring=sk.concordance_scorer),
}
folds = (2, 1) if args.quick else (5, args.repeats)

for endpoint in args.endpoints:
    X, y = cohort.to_xy(endpoint)
    cv = sk.RepeatedSurvivalKFold(*folds, random_state=0, complete_only=True)
    result = sk.compare(
        models, X, y, cv=cv, endpoint=endpoint, n_jobs=args.jobs, output=args.output
    )
    print(result)
    for name in models:
        plotting.plot_convergence(result, name).save(
            args.output / f"{endpoint}_{name}_convergence.pdf"
        )

# The last endpoint's model, refitted on everyone, to be explained and never to be scored.
model = clone(study).fit(X, y)
attributions = sk.explain(model, X[:10] if args.quick else X[:200], background=X, method="shap")
plotting.plot_shap_summary(attributions).save(args.output / f"{endpoint}_shap.pdf")
latent = plotting.plot_latent_space(model, X, reducer=PCA(2) if args.quick else None)
latent.save(args.output / f"{endpoint}_latent.pdf")
print(f"Per-fold JSON, model_scores.json and the figures are in {args.output}")
