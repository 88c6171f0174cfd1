"""The nomogram: a linear model as rulers, from a patient's values to points to survival."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.matching import match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, ORIGIN, label
from sksurvomics.inspection import ANY_OTHER, CENTRED, Z_SCORE, as_formula
from sksurvomics.plotting._canvas import PAGE, Canvas, Display, Place
from sksurvomics.plotting._labels import feature_names, fit_names
from sksurvomics.plotting._rulers import Ruler, Sheet
from sksurvomics.plotting._style import FAINT, mpl, text_width

Floats = NDArray[np.float64]

#: The most scales that a nomogram has for columns, and the most that it has for survival.
MOST_NOMOGRAM_SCALES = 60
_FEW_FEATURES = 5  # more omics features share one scale
_FEW_VALUES = 6  # a column with no more has a tick for each
# Ticks, in the order in which their labels get room.
_POINTS = np.array([0.0, 100, 50, 20, 40, 60, 80, 10, 30, 70, 90])
_CHANCES = np.array([0.5, 0.9, 0.1, 0.7, 0.3, 0.99, 0.8, 0.95, 0.6, 0.4, 0.2, 0.01, 0.05, 0.98])
_TRANSFORMS = {"log1p": (np.log1p, np.expm1), "arcsinh": (np.arcsinh, np.sinh)}
_AS_GIVEN = np.asarray, np.asarray


def plot_nomogram(
    formula: pd.DataFrame | BaseEstimator,
    X: pd.DataFrame,
    *,
    omics_score: bool | None = None,
    ax: Place = None,
) -> Display:
    """Draw a nomogram: read each value's points off the top scale, add them, and read survival.

    Parameters
    ----------
    formula : DataFrame or estimator
        The result of :func:`~sksurvomics.formula`, whose times are drawn, or a model that has one.
    X : DataFrame
        Patients like the training patients. Each scale spans at least 98% of their values.
    omics_score : bool, optional
        Whether the omics features share one scale: the sum of their rows in the formula. By
        default they do if there are more than five. There can be up to 60 scales.
    ax : Axes or Figure, optional
        Where to draw. It needs a third of an inch for each scale.

    Returns
    -------
    Display
        ``data_`` has the ``points`` of each ``label`` on each ``scale``.

    Examples
    --------
    >>> from sksurvomics import SignatureCox, make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> plot_nomogram(SignatureCox(10).fit(X, y), X).data_.scale.unique()[-5:-2].tolist()
    ['Omics score', 'Total points', 'Survival at 1 year']
    """
    table = as_formula(formula)
    if "cause" in table:
        raise ValueError("A nomogram cannot show competing causes, as each has its own sum.")
    if ORIGIN not in getattr(X, "columns", ()):  # only a new cohort is likely to need it
        table = table[table.stratum != ANY_OTHER]
    is_omics = table["view"].notna() & (table["view"] != CLINICAL)
    n_omics = table.column[is_omics].nunique()
    scored = is_omics & (n_omics > _FEW_FEATURES if omics_score is None else omics_score)
    shares = _shares(table, X)
    rulers = _column_rulers(table[~scored], X)
    notes = []
    if scored.any():
        shares["constants"] = table.coefficient[(table.kind == "constant") & scored].sum()
        score = shares[[*table.column[scored].dropna().unique(), "constants"]].sum(axis=1)
        ticks = _round_numbers(score.to_numpy(), 10)
        rulers.append(Ruler("Omics score", _texts(ticks), ticks, unknown=0.0))
        notes.append(f"The omics score is the sum of the formula's rows for {n_omics:,} features.")
    elif table["transform"].isin([CENTRED, Z_SCORE]).any():
        notes.append("Omics features are standardised within the patient's cohort.")
    if len(rulers) > MOST_NOMOGRAM_SCALES:
        raise ValueError(
            f"A nomogram holds up to {MOST_NOMOGRAM_SCALES} scales, and this model needs "
            f"{len(rulers):,}. Fit it to fewer columns, or pass omics_score=True."
        )

    # So far the rulers hold log hazard ratios. The widest gets 100 points, and each starts at 0.
    marks = [np.append(ruler.points, ruler.unknown) for ruler in rulers]
    lowest = np.array([np.nanmin(values) for values in marks])
    per_point = np.max([np.nanmax(values) for values in marks] - lowest) / 100
    rulers = [
        replace(r, points=(r.points - low) / per_point, unknown=(r.unknown - low) / per_point)
        for r, low in zip(rulers, lowest, strict=True)
    ]
    totals = _round_numbers(((shares.sum(axis=1) - lowest.sum()) / per_point).to_numpy(), 12, 0.001)
    totals = totals[totals >= 0]
    risk_at_zero = lowest.sum() + table.coefficient[(table.kind == "constant") & ~scored].sum()
    results = [Ruler("Total points", _texts(totals), totals)]
    results += _survival_rulers(table, risk_at_zero, per_point, (totals.min(), totals.max()))
    if not np.isnan([ruler.unknown for ruler in rulers]).all():
        notes.append("▲ marks the points for an unknown value.")
    return _draw([Ruler("Points", _texts(_POINTS), _POINTS), *rulers], results, notes, ax)


def _draw(columns: list[Ruler], results: list[Ruler], notes: list[str], ax: Place) -> Display:
    canvas = Canvas(ax, PAGE)
    names = fit_names([ruler.name for ruler in (*columns, *results)], 0.26 * canvas.width, 2)
    sheet = Sheet(1.1 * max(map(text_width, names)), canvas.width - 0.15)  # bold is wider
    for ruler, name in zip(columns, names, strict=False):
        sheet.add(ruler, name, (0, 100), bold=ruler is columns[0])
    grid = sheet.place(_POINTS, (0, 100)), 0.24, sheet.depth
    sheet.depth += 0.15
    for ruler, name in zip(results, names[len(columns) :], strict=True):
        sheet.add(ruler, name, (results[0].points.min(), results[0].points.max()), bold=True)
    if notes:
        sheet.add_note(" ".join(notes))
    axes = canvas.axes(sheet.depth + 0.12, spines=())
    axes.vlines(*grid, FAINT, lw=0.5, zorder=0)
    rows = [
        (ruler.name, *tick)
        for ruler in (*columns, *results)
        for tick in (*zip(ruler.labels, ruler.points, strict=True), ("unknown", ruler.unknown))
    ]
    data = pd.DataFrame(rows, columns=["scale", "label", "points"]).dropna(ignore_index=True)
    return Display({"nomogram": axes}, sheet.draw(axes), data)


def _values(rows: pd.DataFrame, X: pd.DataFrame) -> pd.DataFrame:
    """Return the patients' values of the columns that some rows name, as the formula reads them."""
    if not isinstance(X, pd.DataFrame):
        raise ValueError("X must be a DataFrame of patients, with the formula's columns.")
    transforms = rows.groupby("column", sort=False)["transform"].first()
    positions = match_columns(transforms.index, X.columns)
    if (positions < 0).any():
        raise ValueError(f"X lacks the formula's {listing(transforms.index[positions < 0])}.")
    values = X.iloc[:, positions].set_axis(transforms.index, axis=1).copy()
    for column, transform in transforms[transforms.isin([CENTRED, Z_SCORE])].items():
        cohorts = values[column].groupby(np.asarray(X.get(ORIGIN, np.zeros(len(X)))))
        deviation = cohorts.transform("std") if transform == Z_SCORE else 1
        values[column] = (values[column] - cohorts.transform("mean")) / deviation
    return values


def _shares(table: pd.DataFrame, X: pd.DataFrame) -> pd.DataFrame:
    """Return what each column adds to each patient's risk. It only sets the ranges of scales."""
    values, shares = _values(table, X), {}
    for column, rows in table.groupby("column", sort=False):
        if (row := rows.iloc[0]).kind == "number":
            z = _z(row, pd.to_numeric(values[column], errors="coerce").astype(np.float64))
            shares[column] = row.coefficient * np.where(np.isnan(z), row.blank, z)
        else:
            *known, blank = rows.coefficient
            levels = dict(zip(map(label, rows.level), known, strict=False))
            shares[column] = np.array([levels.get(label(value), blank) for value in values[column]])
    return pd.DataFrame(shares)


def _z(row: pd.Series, values: ArrayLike) -> Floats:
    transform = _TRANSFORMS.get(row["transform"], _AS_GIVEN)[0]
    return np.clip((transform(np.asarray(values)) - row.centre) / row.scale, row.lower, row.upper)


def _column_rulers(table: pd.DataFrame, X: pd.DataFrame) -> list[Ruler]:
    """Return each column's ticks, with their shares of the risk: clinical columns first."""
    table = table.iloc[np.argsort(table["view"] != CLINICAL, kind="stable")]
    values, rulers = _values(table, X), []
    names = feature_names(values.columns)
    for name, (column, rows) in zip(names, table.groupby("column", sort=False), strict=True):
        if (row := rows.iloc[0]).kind == "number":
            known = pd.to_numeric(values[column], errors="coerce").dropna().to_numpy(np.float64)
            if len(np.unique(known)) < 2:
                raise ValueError(f"X needs patients with different values of {column!r}.")
            labels, ticks = _number_ticks(row, known)
            risks = row.coefficient * _z(row, ticks)
            rulers.append(Ruler(name, labels, risks, row.coefficient * row.blank))
        else:
            *known, blank = rows.coefficient
            labels = list(map(label, rows.level.iloc[:-1]))
            rulers.append(Ruler(name, labels, np.array(known), blank, "stepped"))
    return rulers


def _number_ticks(row: pd.Series, values: Floats) -> tuple[list[str], Floats]:
    """Return round values of a column, and their labels. A cap ends the scale."""
    distinct, (low, high) = np.unique(values), np.quantile(values, [0.01, 0.99])
    inverse = _TRANSFORMS.get(row["transform"], _AS_GIVEN)[1]
    least, most = inverse(row.centre + row.scale * np.array([row.lower, row.upper]))
    if len(distinct) <= _FEW_VALUES and not (distinct % 1).any():
        return _texts(ticks := _ends_first(distinct)), ticks
    if row["transform"] in _TRANSFORMS and low >= 0 and high > 10 * max(low, 1):
        ticks = np.append(0, np.outer(10 ** np.arange(np.log10(high) + 2), [1, 2, 5]))
        ticks = ticks[np.searchsorted(ticks, low, "right") - 1 : np.searchsorted(ticks, high) + 1]
    else:
        ticks = _round_numbers(values, 8)
    capped = _ends_first(np.unique(ticks.clip(least, most)))
    labels = _texts(capped)
    for at, sign, beyond in (0, "≤", ticks.min() < least), (1, "≥", ticks.max() > most):
        if beyond and len(capped) > 1:
            labels[at] = sign + _texts([float(f"{capped[at]:.3g}")])[0]
    return labels, capped


def _survival_rulers(
    table: pd.DataFrame, risk_at_zero: float, per_point: float, limits: tuple[float, float]
) -> list[Ruler]:
    """Return, for each time and stratum, the total points at which survival is a round number."""
    baselines = table[(table.kind == "baseline") & (table.survival > 0) & (table.survival < 1)]
    if not 0 < len(baselines) <= MOST_NOMOGRAM_SCALES:
        raise ValueError(
            f"A nomogram holds 1 to {MOST_NOMOGRAM_SCALES} scales of survival, one for each "
            f"stratum and each time after its first event. These make {len(baselines)}: give other "
            "times."
        )
    rulers = []
    for row in baselines.itertuples():
        best, worst = row.survival ** np.exp(risk_at_zero + per_point * np.array(limits))
        chances = _CHANCES
        if np.count_nonzero((chances >= worst) & (chances <= best)) < 3:
            chances = _round_numbers(np.array([worst, best]), 5, 0)
        chances = chances[(chances > worst) & (chances < best)]
        points = (np.log(np.log(chances) / np.log(row.survival)) - risk_at_zero) / per_point
        name = f"Survival at {describe_time(row.time, _or_none(row.time_unit))}"
        if "given" in table:
            name += f" from {describe_time(row.given, _or_none(row.time_unit))}"
        name += f", {row.stratum}" if _or_none(row.stratum) else ""
        labels = [f"{100 * chance:.6g}%" for chance in chances]
        rulers.append(Ruler(name, labels, points, spare_ticks="dropped"))
    return rulers


def _round_numbers(values: Floats, count: int, tail: float = 0.01) -> Floats:
    """Return up to ``count`` round steps that span all values but the two tails."""
    low, high = np.quantile(values, [tail, 1 - tail])
    low, high = (low, high) if low < high else (values.min(), values.max())
    locator = mpl("ticker").MaxNLocator(count, steps=[1, 2, 5, 10], integer=not (values % 1).any())
    return _ends_first(locator.tick_values(low, high).round(12))


def _ends_first(ticks: Floats) -> Floats:
    """Order ticks for labelling: the two ends, then every second one, then the others."""
    middle = ticks[1:-1]
    return ticks if len(ticks) < 3 else np.concatenate([ticks[[0, -1]], middle[1::2], middle[::2]])


def _or_none(text: object) -> str | None:
    return None if pd.isna(text) else str(text)


def _texts(values: Floats | list[float]) -> list[str]:
    return [f"{value + 0.0:,.7g}".replace("-", "−") for value in values]
