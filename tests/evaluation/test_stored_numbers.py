"""The numbers that compare, validate and their commands give on real cohorts do not drift.

After a deliberate change to a model or a statistic, store them anew, and read the difference:

    python -m tests.evaluation.test_stored_numbers DATA_FOLDER
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.cli import main

STORED = Path(__file__).with_name("stored_numbers.json")
LUNG = ["gse50081_toronto", "harvard_bhattacharjee", "michigan_beer"]
# The tables of each result, and the columns that name a row.
COMPARISON = {
    "summary": [],
    "horizon_scores": ["model", "horizon"],
    "pairwise": ["method_a", "method_b"],
    "by_cohort": ["model", "cohort"],
    "pooled": ["model", "score"],
    "hazard_ratios": [],
    "characteristics": [],
}
VALIDATION = dict.fromkeys(
    ["summary", "by_cohort", "risk_groups", "hazard_ratios", "subgroups", "patients"], ()
)
QUICK = ["--time-unit", "days", "--folds", "3", "--repeats", "1", "-j", "1", "-m", "linear-cox"]


def ridge(*views):
    select = [sk.SelectViews(list(views))] if views else []
    return make_pipeline(*select, sk.ViewScaler(), sk.PenalizedCox(0.05 if views else 1.0))


def numbers(table, keys=()):
    """Return a table's known numbers, by row and column."""
    table = table.to_frame("value") if isinstance(table, pd.Series) else table
    table = table.set_index(list(keys)) if len(keys) and len(table) else table
    table = table.select_dtypes(["number", "bool"]).drop(columns="fit_time", errors="ignore")
    return {
        str(name): {key: float(f"{value:.7g}") for key, value in row.dropna().items()}
        for name, row in table.astype(float).iterrows()
    }


def tables(result):
    names = COMPARISON if isinstance(result, sk.Comparison) else VALIDATION
    found = {name: numbers(getattr(result, name), keys) for name, keys in names.items()}
    if isinstance(result, sk.Validation):
        found["decision_curves"] = numbers(result.decision_curves[19::33])
        if len(result.by_cohort) == 1:
            del found["by_cohort"]
    return found


def compared(X, y, cv=3, **options):
    models = {"ridge": ridge(), "clinical": ridge("clinical")}
    return tables(sk.compare(models, X, y, cv, progress=False, **options))


def validated(X, y, **options):
    """Train on every second patient, and validate on the others."""
    models = [ridge(), ridge("clinical")]
    models = [sk.CauseSpecific(model) for model in models] if "cause" in options else models
    model, clinical = (model.fit(X[::2], y[::2]) for model in models)
    return tables(sk.validate(model, X[1::2], y[1::2], clinical=clinical, **options))


def kidney(data, **options):
    cohort = sk.read_cohort(data / "cohorts/tcga_kirc", views=["rna", "clinical"], time_unit="days")
    return cohort.to_xy("os", complete=True, **options)


def marrow(data):
    cohort = sk.read_cohort(data / "events/ipssm_mds", causes=["cr"], time_unit="days")
    X, y = cohort.exclude(["ipssr_score", "ipssm_score"]).to_xy("cr", complete=True)
    return X[:900], y[:900]


def myeloma(data):
    table = pd.read_csv(data / "events/r_survival/myeloma.csv", index_col="id")[::3]
    table = table[table.entry < table.futime]
    X = pd.DataFrame({"clinical__year": table.year, "other__late": np.log1p(table.entry)})
    return X, sk.make_outcome(table.death, table.futime, table.entry, time_unit="days")


def lungs(data):
    return {name: sk.read_cohort(data / "families/lung" / name, time_unit="days") for name in LUNG}


def halves(X, y):
    return X, y, [(np.arange(0, len(y), 2), np.arange(1, len(y), 2))]


def weighted(data):
    X, y = kidney(data)
    return compared(X, y, sample_weight=np.where(y["event"], 1, 1 + np.arange(len(y)) % 3))


def in_other_cohorts(data):
    cohorts = lungs(data)
    return tables(sk.validate(ridge(), cohorts, training=cohorts.pop(LUNG[0]), endpoint="os"))


def command(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def compare_command(data):
    with tempfile.TemporaryDirectory() as out:
        cohort = data / "cohorts/tcga_lihc"
        command("compare", cohort, *QUICK, "--views", "rna,clinical", "--no-report", "-o", out)
        views = pd.read_csv(f"{out}/os/linear-cox/view_importance.csv", index_col=0)
        return tables(sk.Comparison.load(out)) | {"view_importance": numbers(views)}


def fit_predict_and_validate_commands(data):
    first, *others = (data / "families/lung" / name for name in LUNG)
    with tempfile.TemporaryDirectory() as out:
        model, days = f"{out}/model.skops", QUICK[:2]
        command("fit", first, *days, "-e", "os", "-m", "linear-cox", "-o", model)
        command("predict", model, first, "--times", "1y,5y", "-o", f"{out}/p.csv")
        command("validate", model, *others, *days, "-o", f"{out}/v")
        return {
            "predictions": numbers(pd.read_csv(f"{out}/p.csv").describe().loc[["mean", "std"]]),
            "by_cohort": numbers(pd.read_csv(f"{out}/v/by_cohort.csv", index_col=0)),
        }


CASES = {
    "compare": lambda data: compared(*kidney(data), sk.RepeatedSurvivalKFold(3, 2)),
    "compare, strata": lambda data: compared(*kidney(data, strata="stage")),
    "compare, causes": lambda data: compared(*marrow(data), cause=1),
    "compare, entry": lambda data: compared(*myeloma(data)),
    "compare, weights": weighted,
    "compare, single split": lambda data: compared(*halves(*kidney(data))),
    "compare, cohorts": lambda data: compared(*sk.combine_cohorts(lungs(data)).to_xy("os"), None),
    "validate": lambda data: validated(*kidney(data)),
    "validate, strata": lambda data: validated(*kidney(data, strata="stage")),
    "validate, causes": lambda data: validated(*marrow(data), cause=1),
    "validate, entry": lambda data: validated(*myeloma(data)),
    "validate, cohorts": in_other_cohorts,
    "compare command": compare_command,
    "other commands": fit_predict_and_validate_commands,
}


def flat(found):
    return {
        f"{table} | {row} | {column}": value
        for table, rows in found.items()
        for row, values in rows.items()
        for column, value in values.items()
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_the_stored_numbers_hold(real_data, case):
    expected, found = flat(json.loads(STORED.read_text())[case]), flat(CASES[case](real_data))
    assert len(expected) > 40
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, rel=2e-4, abs=1e-6)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = []
    for case, run in CASES.items():
        parts = [f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in run(Path(sys.argv[1])).items()]
        lines.append(f"{json.dumps(case)}: {{\n" + ",\n".join(parts) + "\n}")
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
