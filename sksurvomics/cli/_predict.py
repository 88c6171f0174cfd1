"""``sksurvomics predict``."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import sksurvomics as sk
from sksurvomics.cli._console import say
from sksurvomics.cli._source import Source
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.matching import fitted_columns
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import table_text, write_table
from sksurvomics.core.views import (
    CLINICAL,
    STRATA,
    UNNAMED,
    parse_views,
    split_name,
    view_positions,
)
from sksurvomics.core.walker import walk
from sksurvomics.heads import SurvivalHead
from sksurvomics.metrics import predict_risk


def predict_source(
    path: Path, source: Source, times: list[float], output: Path | None, allow_absent: bool
) -> None:
    """Write or print a saved model's predictions for a cohort."""
    model = sk.load_model(path)
    features = fitted_columns(model)
    if (
        features is None
        or UNNAMED in view_positions(features.tolist())
        or not hasattr(model, "predict")
    ):
        raise ValueError(f"{path} is not a survival model fitted on 'view__feature' columns.")
    X = _new_patients(model, features, source.open(features=list(features)), allow_absent)
    table = _predictions(model, X, times)
    if output is not None:
        write_table(table, output)
        say(f"Wrote predictions for {len(table)} patients to {output}.")
    elif sys.stdout.isatty():
        shown = table.rename(index=printable).map(_shown)
        for line in shown.reset_index().to_string(index=False).splitlines():
            say(line)
    else:
        for line in table_text(table).splitlines():
            say(line)


def _new_patients(
    model: Any, features: NDArray[Any], cohort: Cohort, allow_absent: bool
) -> pd.DataFrame:
    """Return the patients with the model's columns, and say what they lack."""
    views = view_positions(features.tolist())
    X = cohort.to_x()
    for column in features[views.pop(STRATA, slice(0))]:
        clinical = cohort.views.get(CLINICAL, pd.DataFrame())
        if (name := split_name(column)[1]) not in clinical:
            raise ValueError(f"The model is stratified by {name!r}. Add it to the clinical table.")
        X = X.assign(**{column: clinical[name]})
    aligned = sk.align_features(model, X, allow_absent=allow_absent)
    for view, where in views.items():
        absent = [split_name(column)[1] for column in features[where] if column not in X]
        if len(absent) == len(where):
            warnings.warn(f"No patient has the view {view!r}; it counts as missing.", stacklevel=1)
        elif absent:
            warnings.warn(
                f"View {view!r} lacks {len(absent)} of the model's {len(where)} features, which "
                f"take their training means: {listing(absent, 20)}.",
                stacklevel=1,
            )
    data = parse_views(aligned)
    aligned = aligned[np.any([data.present(view) for view in views], axis=0)]
    if len(lost := cohort.patients.difference(aligned.index, sort=False)):
        warnings.warn(
            f"No prediction for {len(lost)} patient(s) with none of the model's features: "
            f"{listing(lost)}.",
            stacklevel=1,
        )
    return aligned


def _predictions(model: Any, X: pd.DataFrame, times: list[float]) -> pd.DataFrame:
    table = pd.DataFrame({"risk": predict_risk(model, X)}, X.index)
    if times:
        if not isinstance(walk(model).head, SurvivalHead):
            raise ValueError("--times needs one of sksurvomics' own heads. Use this one in Python.")
        parts = walk(model)
        names = [f"survival_{time:.12g}" for time in times]
        table[names] = parts.head.predict_survival_function(parts.head_input(X), times=times)
    data = parse_views(X)
    if (strata := data.strata()) is not None:
        table["stratum"] = strata
    missing = ~np.column_stack([data.present(view) for view in data.features])
    table["missing_views"] = [" ".join(np.array(data.features)[row]) for row in missing]
    return table


def _shown(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else printable(cell)
