"""flexynesis beside our presets, on the folds of the accuracy benchmark. A rerun resumes.

flexynesis runs by its own command, as its manual advises for survival: DirectPred, the clinical
columns as covariates, and its default feature selection. Its search of hyperparameters gets 10
steps, as the default of up to 100 takes many hours here. It drops a patient who lacks an assay or
has no mutation, so those get training means and a trace of noise.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import add_arguments, cohorts, folds, print_table
from threadpoolctl import threadpool_limits

from sksurvomics import concordance_index, make_model


def write_folders(folder, X, y, train, test):
    """Write a fold as flexynesis reads it, and return its assays and covariates."""
    X, rng = X.set_axis([f"P{row}" for row in range(len(X))]), np.random.default_rng(0)
    tables = {}
    for view in X.columns.str.partition("__").unique(0):
        tables[view] = X.filter(regex=f"^{view}__").rename(columns=lambda c: c.replace("__", "_"))
    clinical = tables.pop("clinical")
    for view, table in tables.items():
        table = (
            np.log1p(table) if table.max(axis=None) > 50 and table.min(axis=None) >= 0 else table
        )
        table = table.fillna(table.iloc[train].mean())
        tables[view] = table + rng.normal(0, 1e-6, table.shape)
    for name, rows in ("train", train), ("test", test):
        (folder / name).mkdir()
        outcomes = clinical.assign(event=y["event"].astype(int), time=y["time"])
        outcomes.iloc[rows].to_csv(folder / name / "clin.csv")
        for view, table in tables.items():
            table.iloc[rows].T.to_csv(folder / name / f"{view}.csv")
    return ",".join(tables), ",".join(clinical)


def flexynesis(args, X, y, train, test):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        assays, covariates = write_folders(folder, X, y, train, test)
        command = [args.flexynesis, "--data_path", folder, "--outdir", folder, "--prefix", "run"]
        command += ["--model_class", "DirectPred", "--data_types", assays]
        command += ["--covariates", covariates, "--surv_event_var", "event"]
        command += ["--surv_time_var", "time", "--disable_marker_finding", "--threads", "1"]
        command += ["--hpo_iter", str(args.steps)]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if run.returncode:
            raise SystemExit(run.stderr[-3000:])
        table = pd.read_csv(folder / "run.predicted_labels.csv").query("split == 'test'")
    risk = table.set_index("sample_id").predicted_label.loc[[f"P{row}" for row in test]]
    return concordance_index(y[test], risk.to_numpy()), seconds


def preset(name, X, y, train, test):
    with threadpool_limits(1):
        start = time.process_time()
        risk = make_model(name, 0).fit(X.iloc[train], y[train]).predict(X.iloc[test])
        return concordance_index(y[test], risk), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--flexynesis", default="flexynesis", help="its command")
    parser.add_argument("--steps", type=int, default=10, help="of its search")
    parser.add_argument("--output", type=Path, default=Path("build/flexynesis-folds"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    args.output.mkdir(parents=True, exist_ok=True)
    rows = []
    for cohort, X, y in cohorts(args):
        for fold, split in enumerate(folds(y)[: 1 if args.quick else None]):
            kept = args.output / f"{cohort}_{fold}.json"
            if not kept.exists():
                kept.write_text(json.dumps(flexynesis(args, X, y, *split)))
            rows.append(("flexynesis", cohort, *json.loads(kept.read_text())))
            rows += [(name, cohort, *preset(name, X, y, *split)) for name in ("auto", "deep-cox")]
    scores = pd.DataFrame(rows, columns=["model", "cohort", "C", "seconds"])
    table = scores.pivot_table("C", "model", "cohort", sort=False)
    table["Mean"] = table.mean(axis=1)
    table["CPU s per fit"] = scores.groupby("model").seconds.mean()
    print_table("Harrell's C, and the time to fit and predict", table)


if __name__ == "__main__":
    main()
