"""``sksurvomics predict``."""

import string
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import sksurvomics as sk
from sksurvomics.cli._console import say, tell
from sksurvomics.cli._source import Source
from sksurvomics.core.matching import fitted_columns, match_columns, with_columns
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import table_text, write_table
from sksurvomics.core.units import parse_time, unit_name
from sksurvomics.core.views import (
    ORIGIN,
    RESERVED,
    STRATA,
    UNNAMED,
    parse_views,
    split_name,
    view_positions,
)
from sksurvomics.core.walker import walk
from sksurvomics.metrics import model_cause, predict_risk


def predict_source(
    path: Path,
    source: Source,
    times: list[str],
    output: Path | None,
    allow_absent: bool,
    adapt: bool,
    intervals: bool,
) -> None:
    """Write or print a saved model's predictions for a cohort."""
    model = load_survival_model(path)
    features: Any = fitted_columns(model)
    head = walk(model).head
    if times and not hasattr(head, "time_unit_"):
        raise ValueError("--times needs one of sksurvomics' own heads. Use this one in Python.")
    named_times = horizons(times, head.time_unit_, head.unique_times_[-1]) if times else {}
    cohort = source.open(features=list(features))
    X = cohort.to_x()
    positions = match_columns(features, X.columns)
    if adapt:
        model = sk.adapt(model, X)
        for line in str(model.adaptation_).splitlines():
            tell(line)
        given = with_columns(X, positions, features)
    elif (short := _without_unused(model, features[positions < 0].tolist(), X)) is not None:
        model, given = short, with_columns(X, positions, features)
    else:
        X = given = _aligned(model, features.tolist(), X, allow_absent)
    data = parse_views(given)
    present = pd.DataFrame({view: data.present(view) for view in data.features}, given.index)
    present = present[present.any(axis=1)]
    if len(lost := cohort.patients.difference(present.index, sort=False)):
        _warn(
            f"No prediction for {len(lost)} patient(s) with none of the model's features: "
            f"{listing(lost)}."
        )
    table = _predictions(model, X.loc[present.index], named_times, intervals)
    if STRATA in data.positions and data.frame(STRATA).loc[present.index].notna().all(axis=None):
        table["stratum"] = parse_views(given.loc[present.index]).strata()
    table["missing_views"] = [" ".join(present.columns[~row]) for row in present.to_numpy()]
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


def horizons(times: list[str], time_unit: str | None, last: float) -> dict[str, float]:
    """Return each time in the model's unit, under its name in the output: 5y, or 365 if bare."""
    named, bare = {}, []
    for text in times:
        time, number = parse_time(text, time_unit), text.rstrip(string.ascii_letters)
        unit = unit_name(text.removeprefix(number)) or ""
        named[f"{float(number):.12g}{unit[:1]}"] = time
        bare += [] if unit else [time]
    # A file's months become days when it is read, so 12,36,60 may well mean months.
    longest = max(bare, default=0)
    if longest and time_unit == "days" and longest <= min(120, last / 10):
        raise ValueError(
            f"The model counts in days, and --times {longest:g} could mean another unit. Write "
            f"{longest:g}d, {longest:g}m or {longest:g}y for days, months or years."
        )
    return named


def _aligned(
    model: BaseEstimator, features: list[str], X: pd.DataFrame, allow_absent: bool
) -> pd.DataFrame:
    """Return the patients with the model's columns, and say what they lack."""
    found, views = match_columns(features, X.columns) >= 0, view_positions(features)
    for at in views.pop(STRATA, ()):
        if not found[at] and features[at] != ORIGIN:
            name = split_name(features[at])[1]
            raise ValueError(f"The model is stratified by {name!r}. Add it to the clinical table.")
    aligned = sk.align_features(model, X, allow_absent=allow_absent)
    for view, where in views.items():
        absent = [split_name(features[at])[1] for at in where[~found[where]]]
        if len(absent) == len(where):
            _warn(f"No patient has the view {view!r}; it counts as missing.")
        elif absent:
            _warn(
                f"View {view!r} lacks {len(absent)} of the model's {len(where)} features, which "
                f"take their training means: {listing(absent, 20)}."
            )
    return aligned


def _without_unused(model: BaseEstimator, absent: list[str], X: pd.DataFrame) -> Pipeline | None:
    """Return a model that does without the absent features, if they all have a weight of 0."""
    if not absent or any(split_name(column)[0] in RESERVED for column in absent):
        return None
    from sksurvomics.inspection import used_columns

    scales = any(isinstance(step, sk.ViewScaler) for step in walk(model).steps)
    if not scales or (used := used_columns(model)) is None or set(used) & set(absent):
        return None
    short = sk.adapt(model, X, rescale=[])
    # Without --adapt, no column may be converted or left out.
    converted = (short.adaptation_.views.treatment == "rescaled").any()
    return None if converted or len(used_columns(short) or ()) < len(used) else short


def _predictions(
    model: BaseEstimator, X: pd.DataFrame, horizons: dict[str, float], intervals: bool
) -> pd.DataFrame:
    table = pd.DataFrame({"risk": predict_risk(model, X)}, X.index)
    if not horizons:
        return table
    parts, times = walk(model), list(horizons.values())
    bounds = {}
    if intervals:
        bounds["_lower"], bounds["_upper"] = sk.predict_interval(model, X, times)
    X = parts.head_input(X)
    survival = parts.head.predict_survival_function(X, times=times)
    for k, name in enumerate(horizons):
        for suffix, values in {"": survival, **bounds}.items():
            table[f"survival_{name}{suffix}"] = values[:, k]
    if model_cause(model) is not None:
        for cause in parts.head.estimators_:
            incidence = parts.head.predict_cumulative_incidence(X, times, cause=cause)
            table[[f"cause_{cause}_incidence_{name}" for name in horizons]] = incidence
    if parts.head.time_unit_ and any(name[-1].isdigit() for name in horizons):
        table["time_unit"] = parts.head.time_unit_
    return table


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


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _shown(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else printable(cell)
