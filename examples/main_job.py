"""Cross-validate and tune DLVPM with penalised Cox, in stock scikit-learn.

python examples/main_job.py                    # a simulated cohort
python examples/main_job.py tcga_gbmlgg/
python examples/main_job.py tcga_lihc/ --omics-only
"""

import argparse

from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("cohort", nargs="?", help="a folder; simulated by default")
parser.add_argument("--endpoint", help="os, or else the cohort's first")
parser.add_argument("--omics-only", action="store_true", help="leave the clinical view out")
parser.add_argument("--quick", action="store_true", help="two folds and two epochs")
args = parser.parse_args()

cohort = sk.read_cohort(args.cohort) if args.cohort else sk.make_cohort(random_state=0)
endpoint = args.endpoint or ("os" if "os" in cohort.endpoints else cohort.endpoints[0])
views = [view for view in cohort.views if not (args.omics_only and view == "clinical")]
X, y = cohort.to_xy(endpoint, views=views)
print(
    f"{args.cohort or 'Simulated cohort'}, {endpoint}: {len(y)} patients, {y['event'].sum()} events"
)

pipe = Pipeline(
    [("scale", sk.ViewScaler()), ("embed", sk.DLVPM(random_state=0)), ("cox", sk.PenalizedCox())]
)
if args.quick:
    pipe.set_params(embed__max_epochs=2)
folds = sk.RepeatedSurvivalKFold(2 if args.quick else 5, 1, random_state=0)

# One round of folds moves by 0.01 or more with its seed, so the estimate takes ten.
repeated = folds if args.quick else sk.RepeatedSurvivalKFold(5, 10, random_state=0)
scores = cross_val_score(pipe, X, y, cv=repeated, scoring=sk.concordance_scorer)
print(f"Held-out C: {scores.mean():.3f}, the mean of {len(scores)} folds")

# The search's own best score chose these values, so it is no estimate of accuracy.
grid = {"embed__n_components": [8, 32], "cox__alpha": [0.1, 1]}
search = GridSearchCV(pipe, grid, cv=folds, scoring=sk.concordance_scorer).fit(X, y)
print(f"The search chose {search.best_params_}")

times = [y["time"].mean() / 2, y["time"].mean()]
print(f"Survival of three patients at times {times[0]:.0f} and {times[1]:.0f}:")
print(search.best_estimator_.predict_survival_function(X[:3], times=times).round(2))
