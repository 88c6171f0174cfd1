"""The options ``--formula``, ``--nomogram`` and ``--calculator`` of ``fit``."""

from pathlib import Path

import pandas as pd
from sklearn.pipeline import Pipeline

import sksurvomics as sk
from sksurvomics.cli._console import say
from sksurvomics.cli._fit_plan import FitPlan
from sksurvomics.core.output import write_table
from sksurvomics.core.views import CLINICAL, ORIGIN, parse_views
from sksurvomics.plotting import MOST_NOMOGRAM_SCALES, PAGE, mpl, plot_nomogram
from sksurvomics.report import MOST_CALCULATOR_COLUMNS, write_calculator


def check_formula(preset: Pipeline, X: pd.DataFrame, plan: FitPlan) -> None:
    """Refuse, before the fit, the files that this preset could not write for these patients."""
    data = parse_views(X)
    n_clinical = len(data.positions.get(CLINICAL, ()))
    n_omics = sum(len(data.positions[view]) for view in data.omics)
    if plan.preset == "signature":
        n_omics = min(n_omics, preset["cox"].n_features)
    elif n_omics and (ORIGIN in X or _corrects_for_depth(X)):
        cause = "several cohorts" if ORIGIN in X else "raw counts"
        raise ValueError(
            f"{plan.preset} has no formula for {cause}, as it compares each value with the "
            "patient's or the cohort's others. Use --model signature."
        )
    sizes = {
        "calculator": (n_clinical + n_omics, MOST_CALCULATOR_COLUMNS),
        "nomogram": (n_clinical + min(n_omics, 5), MOST_NOMOGRAM_SCALES),
    }
    for kind, (size, limit) in sizes.items():
        if kind in plan.files and size > limit:
            raise ValueError(
                f"--{kind} holds up to {limit} columns, and this model would use {size:,}. Use "
                "--model signature with fewer --n-features, or --exclude clinical columns."
            )


def write_formula(table: pd.DataFrame, X: pd.DataFrame, files: dict[str, Path], note: str) -> None:
    """Write a formula in each of the forms that were asked for."""
    for kind, path in files.items():
        if kind == "formula":
            write_table(table, path)
        elif kind == "nomogram":
            plot_nomogram(table, X, ax=mpl("figure").Figure((PAGE, PAGE))).save(path)
        else:
            write_calculator(table, path, notes=[note])
        say(f"Wrote the {kind} to {path}.")


def _corrects_for_depth(X: pd.DataFrame) -> bool:
    return bool(sk.ViewScaler().fit(X).describe_columns().needs_view.any())
