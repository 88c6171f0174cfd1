"""Risk and survival from a written formula, by its stated rules and plain arithmetic."""

import csv
import io
import math

import numpy as np
import pandas as pd

from sksurvomics.core.output import table_text

TRANSFORMS = {"none": float, "log1p": math.log1p, "arcsinh": math.asinh}


def read(table):
    return list(csv.DictReader(io.StringIO(table_text(table))))


def risk(rows, patient):
    has = {row["view"] for row in rows if row["column"] and pd.notna(patient[row["column"]])}
    total = 0.0
    for row in rows:
        if row["kind"] == "baseline" or row["view"] not in {"", *has}:
            continue
        value, z = patient.get(row["column"]), 1
        if row["kind"] == "number" and pd.isna(value):
            z = float(row["blank"])
        elif row["kind"] == "number":
            z = TRANSFORMS.get(row["transform"], float)(value)
            z = (z - float(row["centre"])) / float(row["scale"])
            z = min(max(z, float(row["lower"])), float(row["upper"]))
        elif row["kind"] == "level":
            z = str(value) == row["level"]
        elif row["kind"] == "blank":
            z = pd.isna(value)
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
            baseline = np.array([float(row["survival"]) for row in baseline])
            chance = chance * baseline ** math.exp(risk(own, patient))
        result.append(chance)
    return np.array(result)
