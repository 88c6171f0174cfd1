"""``sksurvomics predict``."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

import sksurvomics as sk
from sksurvomics.cli._console import say, tell
from sksurvomics.cli._source import Source
from sksurvomics.core.matching import fitted_columns
from sksurvomics.core.messages import printable
from sksurvomics.core.output import table_text, write_table
from sksurvomics.core.views import UNNAMED, view_positions
from sksurvomics.transfer import needed_columns


def predict_source(path: Path, source: Source, output: Path | None, **options: Any) -> None:
    """Write or print a saved model's predictions; ``options`` are ``prediction_table``'s."""
    model = load_survival_model(path)
    cohort = source.open(features=list(needed_columns(model)))
    table = sk.prediction_table(model, cohort, **options)
    for line in table.attrs["notes"]:
        tell(line)
    _write(table, output)


def load_survival_model(path: Path) -> BaseEstimator:
    """Open a saved model that can take a cohort's tables."""
    model = sk.load_model(path)
    features = fitted_columns(model)
    if (
        features is None
        or UNNAMED in view_positions(features.tolist())
        or not hasattr(model, "predict")
    ):
        raise ValueError(f"{path} is not a survival model fitted on 'view__feature' columns.")
    return model


def _write(table: pd.DataFrame, output: Path | None) -> None:
    if output is not None:
        write_table(table, output)
        say(f"Wrote predictions for {len(table)} patients to {output}.")
    elif sys.stdout.isatty():
        shown = table.rename(index=printable).map(_shown)
        for line in shown.reset_index().to_string(index=False).splitlines():
            say(line)
    else:  # the bytes that --output would write, so that IDs stay as they are
        sys.stdout.buffer.write(table_text(table).encode())
        sys.stdout.buffer.flush()


def _shown(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else printable(cell)
