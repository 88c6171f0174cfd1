"""Risk and survival from a written formula, by its stated rules and plain arithmetic."""

import csv
import io
import math

import numpy as np
import pandas as pd

from sksurvomics import make_outcome
from sksurvomics.core.output import table_text

TRANSFORMS = {"none": float, "log1p": math.log1p, "arcsinh": math.asinh}


def intricate(n=900):
    """Simulate a curved effect of age, an interaction with sex, and a gene that matters early."""
    rng = np.random.default_rng(0)
    (a, b, age), male = rng.normal(size=(3, n)), rng.random(n) < 0.5
    X = pd.DataFrame({"rna__a": a, "rna__b": b, "clinical__age": np.round(60 + 10 * age)})
    X["clinical__sex"] = np.where(male, "male", "female")
    rate = np.exp(np.abs(age) + b * (2 * male - 1)) / 2000
    early, late = rng.exponential(np.exp(-1.5 * a) / rate), 300 + rng.exponential(1 / rate)
    time = np.where(early < 300, early, late)
    X.iloc[:5, :2], X.iloc[5:9, 2], X.iloc[9, 3], X.iloc[10, 2:] = np.nan, np.nan, None, None
    return X, make_outcome(time < 2000, time.clip(max=2000), time_unit="days", endpoint="os")


def read(table):
    return list(csv.DictReader(io.StringIO(table_text(table))))


def risk(rows, patient):
    products = {row["sum"][1:] for row in rows if row["sum"].startswith("A")}
    parts = (add(rows, patient, f"A{k}") * add(rows, patient, f"B{k}") for k in products)
    return add(rows, patient, "risk") + sum(parts)


def add(rows, patient, name):
    has = {row["view"] for row in rows if row["column"] and pd.notna(patient[row["column"]])}
    total = 0.0
    for row in rows:
        if row["time"] or row["sum"] != name or row["view"] not in {"", *has}:
            continue
        value, z = patient.get(row["column"]), 1
        if row["kind"] in ("number", "bend") and pd.isna(value):
            z = float(row["blank"])
        elif row["kind"] in ("number", "bend"):
            z = TRANSFORMS.get(row["transform"], float)(value)
            z = (z - float(row["centre"])) / float(row["scale"])
            z = min(max(z, float(row["lower"])), float(row["upper"]))
        elif row["kind"] == "level":
            z = str(value) == row["level"]
        elif row["kind"] == "blank":
            z = pd.isna(value)
        if row["kind"] == "bend":
            z = abs(z - float(row["knot"]))
        total += float(row["coefficient"]) * z
    return total


def survival(table, X, strata=None):
    """Return patients × times."""
    rows, result = read(table), []
    causes = {row.get("cause") for row in rows}
    for i, patient in enumerate(X.to_dict("records")):
        chance = 1
        for cause in causes:
            own = [row for row in rows if row.get("cause") == cause]
            stratum = "" if strata is None else strata[i]
            baseline = [r for r in own if r["kind"] == "baseline" and r["stratum"] == stratum]
            for period in {row["sum"] for row in baseline}:
                values = np.array([float(r["survival"]) for r in baseline if r["sum"] == period])
                change = 0 if period == "risk" else add(own, patient, period)
                chance = chance * values ** math.exp(risk(own, patient) + change)
        result.append(chance)
    return np.array(result)
