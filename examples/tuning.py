"""Tune a pipeline, with scikit-survival's models as heads, and score the tuning honestly."""

import argparse
from tempfile import TemporaryDirectory

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick

X, y = sk.make_cohort(120 if quick else 400, random_state=0).to_xy("os")  # simulated
folds, trees = (2, 3) if quick else (3, 100)
grid = [
    {"head": [sk.PenalizedCox()], "head__alpha": [0.01, 1]},
    {"head": [RandomSurvivalForest(trees, min_samples_leaf=10, random_state=0)]},
    {"head": [GradientBoostingSurvivalAnalysis(n_estimators=trees, max_depth=2, random_state=0)]},
]

# With a cache, the network is trained once per fold, however many heads are tried.
with TemporaryDirectory() as cache:
    steps = [
        ("scale", sk.ViewScaler()),
        ("screen", sk.CoxScreen(50)),
        ("embed", sk.VICReg(8, max_epochs=2 if quick else 30, random_state=0)),
        # Another library's head takes neither strata nor a missing clinical row.
        ("plain", sk.SelectViews(drop="strata", fill_missing=0)),
        ("head", sk.PenalizedCox()),
    ]
    inner = sk.RepeatedSurvivalKFold(folds, 1, random_state=0)
    search = GridSearchCV(
        Pipeline(steps, memory=cache), grid, cv=inner, scoring=sk.concordance_scorer
    )
    # A search's best_score_ is optimistic. compare repeats the search inside each outer fold.
    result = sk.compare({"tuned": search}, X, y, cv=2 if quick else 5)

print(result, result.best_params["tuned"], sep="\n\n")
