"""The nomogram: a linear model as rulers, from a patient's values to points to survival."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.matching import match_columns
from sksurvomics.core.messages import ENDPOINT_NAMES, listing
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, ORIGIN, label
from sksurvomics.inspection import ANY_OTHER, RISK, Z_SCORE, as_formula
from sksurvomics.plotting._canvas import PAGE, Canvas, Display, Place
from sksurvomics.plotting._inputs import FEW_VALUES
from sksurvomics.plotting._style import BLUE, FAINT, GREY, INK, TEXT, mpl
from sksurvomics.plotting._text import LINE, feature_names, fit_name, fit_names, text_width

Floats = NDArray[np.float64]

#: The most scales that a nomogram has for columns, and the most that it has for survival.
MOST_NOMOGRAM_SCALES = 60
_FEW_FEATURES = 5  # more omics features share one scale
# Ticks, in the order in which their labels get room.
_POINTS = np.array([0.0, 100, 50, 20, 40, 60, 80, 10, 30, 70, 90])
_CHANCES = np.array([0.5, 0.9, 0.1, 0.7, 0.3, 0.99, 0.8, 0.95, 0.6, 0.4, 0.2, 0.01, 0.05, 0.98])
_TRANSFORMS = {"log1p": (np.log1p, np.expm1), "arcsinh": (np.arcsinh, np.sinh)}
_AS_GIVEN = np.asarray, np.asarray
_GAP, _TICK, _MARGIN = 0.08, 0.04, 0.42  # inches


class _Ruler(NamedTuple):
    name: str
    labels: list[str]  # in the order in which they should get room
    points: Floats
    unknown: float = np.nan  # the points for an unknown value
    kind: str = "number"  # or "level", whose labels are all needed, or "survival"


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
    ['Omics score', 'Total points', 'Overall survival at 1 year']
    """
    table = as_formula(formula)
    if "cause" in table:
        raise ValueError("A nomogram cannot show competing causes, as each has its own sum.")
    if (table["sum"] != RISK).any() or (table.kind == "bend").any():
        raise ValueError("A nomogram needs a linear model. Use the calculator, or a signature.")
    if ORIGIN not in getattr(X, "columns", ()):  # only a new cohort is likely to need it
        table = table[table.stratum != ANY_OTHER]
    table = table.iloc[np.argsort(table["view"] != CLINICAL, kind="stable")]
    is_omics = table["view"].notna() & (table["view"] != CLINICAL)
    n_omics = table.column[is_omics].nunique()
    scored = is_omics & (n_omics > _FEW_FEATURES if omics_score is None else omics_score)
    values, rows = _values(table, X), dict(list(table.groupby("column", sort=False)))
    shares = pd.DataFrame({column: _share(rows[column], values[column]) for column in rows})
    constants = table.coefficient.where(table.kind == "constant", 0)
    own, notes = table.column[~scored].dropna().unique(), []
    stored = table.filter(["title", "unit"]).dropna(how="all").groupby(table.column).first()
    declared = {column: dict(facts.dropna()) for column, facts in stored.iterrows()}
    names = feature_names(own, X.attrs.get("columns", {}) | declared)
    rulers = [_column_ruler(name, rows[c], values[c]) for name, c in zip(names, own, strict=True)]
    if scored.any():
        score = shares.drop(columns=own).sum(axis=1) + constants[scored].sum()
        ticks = _round_numbers(score.to_numpy(), 10)
        rulers.append(_Ruler("Omics score", _texts(ticks), ticks, unknown=0.0))
        notes.append(f"The omics score is the sum of the formula's rows for {n_omics:,} features.")
    elif (table["transform"] == Z_SCORE).any():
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
        r._replace(points=(r.points - low) / per_point, unknown=(r.unknown - low) / per_point)
        for r, low in zip(rulers, lowest, strict=True)
    ]
    at_zero = lowest.sum() + constants[~scored].sum()  # the risk of a patient with no points
    risks = shares.sum(axis=1).to_numpy() + constants.sum()
    totals = _round_numbers((risks - at_zero) / per_point, 12, 0.001)
    totals = totals[totals >= 0]
    results = [_Ruler("Total points", _texts(totals), totals)]
    results += _survival_rulers(table, at_zero, per_point, (totals.min(), totals.max()))
    if not np.isnan([ruler.unknown for ruler in rulers]).all():
        notes.append("▲ marks the points for an unknown value.")
    notes += [f"Model {name}." for name in table.model.dropna().unique()]
    rulers.insert(0, _Ruler("Points", _texts(_POINTS), _POINTS))
    return _draw(rulers, results, " ".join(notes), ax)


def _values(rows: pd.DataFrame, X: pd.DataFrame) -> pd.DataFrame:
    """Return the patients' values of the columns that some rows name, as the formula reads them."""
    if not isinstance(X, pd.DataFrame):
        raise ValueError("X must be a DataFrame of patients, with the formula's columns.")
    transforms = rows.groupby("column", sort=False)["transform"].first()
    positions = match_columns(transforms.index, X.columns)
    if (positions < 0).any():
        raise ValueError(f"X lacks the formula's {listing(transforms.index[positions < 0])}.")
    values = X.iloc[:, positions].set_axis(transforms.index, axis=1).copy()
    for column in transforms.index[transforms == Z_SCORE]:
        cohorts = values[column].groupby(np.asarray(X.get(ORIGIN, np.zeros(len(X)))))
        values[column] = (values[column] - cohorts.transform("mean")) / cohorts.transform("std")
    return values


def _share(rows: pd.DataFrame, values: Any) -> Floats:
    """Return what each value of a column adds to the risk, by the column's rows in the formula."""
    row = rows.iloc[0]
    if row.kind != "number":
        *known, blank = rows.coefficient
        levels = dict(zip(map(label, rows.level), known, strict=False))
        return np.array([levels.get(label(value), blank) for value in values])
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").astype(np.float64).to_numpy()
    transform = _TRANSFORMS.get(row["transform"], _AS_GIVEN)[0]
    z = np.clip((transform(numbers) - row.centre) / row.scale, row.lower, row.upper)
    return row.coefficient * np.where(np.isnan(z), row.blank, z)


def _column_ruler(name: str, rows: pd.DataFrame, values: pd.Series) -> _Ruler:
    """Return a column's ticks, with their shares of the risk."""
    row, unknown = rows.iloc[0], _share(rows, [np.nan])[0]
    if row.kind != "number":
        levels = rows.level.iloc[:-1]
        return _Ruler(name, list(map(label, levels)), _share(rows, levels), unknown, "level")
    known = pd.to_numeric(values, errors="coerce").dropna().to_numpy(np.float64)
    if len(np.unique(known)) < 2:
        raise ValueError(f"X needs patients with different values of {row.column!r}.")
    labels, ticks = _number_ticks(row, known)
    return _Ruler(name, labels, _share(rows, ticks), unknown)


def _number_ticks(row: pd.Series, values: Floats) -> tuple[list[str], Floats]:
    """Return round values of a column, and their labels. A cap ends the scale."""
    distinct, (low, high) = np.unique(values), np.quantile(values, [0.01, 0.99])
    inverse = _TRANSFORMS.get(row["transform"], _AS_GIVEN)[1]
    least, most = inverse(row.centre + row.scale * np.array([row.lower, row.upper]))
    if len(distinct) <= FEW_VALUES and not (distinct % 1).any():
        return _texts(_ends_first(distinct)), _ends_first(distinct)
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
) -> list[_Ruler]:
    """Return, for each time and stratum, the total points at which survival is a round number."""
    baselines = table[(table.kind == "baseline") & (table.survival > 0) & (table.survival < 1)]
    if not 0 < len(baselines) <= MOST_NOMOGRAM_SCALES:
        raise ValueError(
            f"A nomogram holds 1 to {MOST_NOMOGRAM_SCALES} scales of survival, one for each "
            f"stratum and each time after its first event. These make {len(baselines)}: give other "
            "times."
        )
    rulers, unit = [], next(iter(baselines.time_unit.dropna()), None)
    endpoint = ENDPOINT_NAMES.get(table.attrs.get("endpoint"), "survival")
    for row in baselines.itertuples():
        best, worst = row.survival ** np.exp(risk_at_zero + per_point * np.array(limits))
        chances = _CHANCES
        if np.count_nonzero((chances >= worst) & (chances <= best)) < 3:
            chances = _round_numbers(np.array([worst, best]), 5, 0)
        chances = chances[(chances > worst) & (chances < best)]
        points = (np.log(np.log(chances) / np.log(row.survival)) - risk_at_zero) / per_point
        name = f"{endpoint.capitalize()} at {describe_time(row.time, unit)}"
        if "given" in table:
            name += f" from {describe_time(row.given, unit)}"
        name += f", {row.stratum}" if pd.notna(row.stratum) else ""
        labels = [f"{100 * chance:.6g}%" for chance in chances]
        rulers.append(_Ruler(name, labels, points, kind="survival"))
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


def _texts(values: Floats | list[float]) -> list[str]:
    return [f"{value + 0.0:,.7g}".replace("-", "−") for value in values]


def _draw(columns: list[_Ruler], results: list[_Ruler], note: str, place: Place) -> Display:
    """Draw the rulers from the top down, on a panel that is measured in inches."""
    canvas = Canvas(place, PAGE)
    ax, width, y = canvas.axes(0.3, spines=()), canvas.width - 0.15, 0.0
    ax.set_xlim(0, width)
    names = fit_names([ruler.name for ruler in (*columns, *results)], 0.26 * canvas.width, 2)
    ends = 1.1 * text_width(*names) + _MARGIN, width - _MARGIN / 2  # bold is wider
    limits, rows = (0, 100), []
    for i, (ruler, name) in enumerate(zip((*columns, *results), names, strict=True)):
        if ruler is results[0]:
            ax.vlines(np.interp(_POINTS, limits, ends), LINE + 0.1, y, FAINT, lw=0.5, zorder=0)
            limits, y = (ruler.points.min(), ruler.points.max()), y + 0.15
        y, weight = y + LINE + 0.12, "normal" if 0 < i < len(columns) else "bold"
        ax.text(0, y - _TICK, name, va="center", weight=weight, **TEXT)
        labels, points = [*ruler.labels, "unknown"], np.append(ruler.points, ruler.unknown)
        rows += [(ruler.name, *tick) for tick in zip(labels, points, strict=True)]
        if ruler.labels:
            y = _draw_ruler(ax, ruler, np.interp(points, limits, ends), y, ends[0]) + 0.07
    note = fit_name(note, width, 6)
    ax.text(0, y + 0.1, note, va="top", **TEXT | {"color": GREY})
    y += 0.1 + LINE * len(note.splitlines())
    ax.set_ylim(y, 0)
    canvas.grow(y - 0.18)
    for text in ax.texts:
        text.set_in_layout(False)  # they were fitted to the panel, which must not shrink
    data = pd.DataFrame(rows, columns=["scale", "label", "points"]).dropna(ignore_index=True)
    artists = {"rulers": list(ax.collections), "unknown": list(ax.lines), "labels": list(ax.texts)}
    return Display({"nomogram": ax}, artists, data)


def _draw_ruler(ax: Any, ruler: _Ruler, places: Floats, y: float, left: float) -> float:
    """Draw a ruler whose labels never overlap, and return where it ends. The unknown comes last."""
    width, (*xs, unknown) = ax.get_xlim()[1], places
    labels = fit_names(ruler.labels, (width - left) / 2)
    halves, fitting = [text_width(label) / 2 for label in labels], list[int]()
    for i, (x, half) in enumerate(zip(xs, halves, strict=True)):
        inside = left - _MARGIN + _GAP < x - half and x + half < width
        if inside and all(abs(x - xs[j]) > half + halves[j] + _GAP for j in fitting):
            fitting.append(i)
    ticks = dict.fromkeys(xs if ruler.kind == "number" else [], y - _TICK / 2)  # with their ends
    if ruler.kind == "level" and len(fitting) < len(xs):
        # Each label gets its own line, from the right, so that it crosses no longer tick.
        for step, i in enumerate(np.argsort(-places[:-1], kind="stable").tolist()):
            ticks[xs[i]] = foot = y + LINE * (step + 1.3)
            has_room = xs[i] + 2 * halves[i] < width - 0.04
            shift, side = (0.03, "left") if has_room else (-0.03, "right")
            ax.text(xs[i] + shift, foot + 0.03, labels[i], ha=side, va="bottom", **TEXT)
    elif ruler.kind == "number" and len(xs) > 1 and np.ptp(xs) <= sum(halves[:2]) + _GAP:
        # It is too short for the labels of both its ends, so they stand outside it.
        for end, side, shift in (np.argmin(xs), "right", -0.04), (np.argmax(xs), "left", 0.04):
            ticks[xs[end]] = y - _TICK
            ax.text(xs[end] + shift, y - _TICK, labels[end], ha=side, va="bottom", **TEXT)
    else:
        for i in fitting:
            ticks[xs[i]] = y - _TICK
            ax.text(xs[i], y - _TICK, labels[i], ha="center", va="bottom", **TEXT)
    ax.vlines(list(ticks), y, list(ticks.values()), INK, lw=0.6)
    ax.hlines(y, np.nanmin([*ticks, unknown]), np.nanmax([*ticks, unknown]), INK, lw=0.8)
    ax.plot(unknown, y + _TICK, "^", color=BLUE, ms=3)
    return max(y, *ticks.values())
