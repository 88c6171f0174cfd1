"""Save a model, and apply it to a new cohort that lacks an assay and has extra genes."""

import argparse

import pandas as pd

import sksurvomics as sk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="simulated-model.skops", help="the file to write")
parser.add_argument("--quick", action="store_true")
args = parser.parse_args()

n = 100 if args.quick else 500
cohort = sk.make_cohort(n + 5, random_state=0)  # simulated
X, y = cohort.to_xy("os")
sk.save_model(sk.make_model("auto").fit(X[:n], y[:n]), args.model)

# Later and elsewhere: five new patients, with no outcomes and no protein assay.
tables = {name: table[table.index.isin(X.index[n:])] for name, table in cohort.views.items()}
new = sk.Cohort({"clinical": tables["clinical"], "rna": tables["rna"].assign(NEW_GENE=7)})

model = sk.load_model(args.model)
X_new = sk.align_features(model, new.to_x())
predictions = {
    "risk": model.predict(X_new),
    "survival_1y": model.predict_survival_function(X_new, times=[365])[:, 0],
    "median_days": sk.median_survival_time(model, X_new),
}
print(pd.DataFrame(predictions, index=X_new.index).round(2))
