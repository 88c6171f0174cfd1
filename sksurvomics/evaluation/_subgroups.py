"""How a model ranks, and whether its probabilities hold, in each level of some columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import FEWEST
from sksurvomics.evaluation._measures import C_INDEX, EVENTS, SLOPE
from sksurvomics.evaluation._patients import OTHER, as_levels, count_patients
from sksurvomics.evaluation._record import HeldOutSet
from sksurvomics.evaluation._scoring import Record, Score, score_set
from sksurvomics.metrics import pool_estimates

_MOST_COLUMNS = 8
_COLUMNS = [
    *("variable", "level", "n_patients", "n_events", "c_index", "ci_lower", "ci_upper"),
    *(f"{measure.name}{end}" for measure in (SLOPE, EVENTS) for end in ("", "_lower", "_upper")),
    *("p_calibration", "p_c_index_differs", "p_calibration_differs"),
]


def subgroup_table(
    held: HeldOutSet, model: str, columns: pd.DataFrame, are_named: bool
) -> pd.DataFrame:
    """Return a row for each level of the named columns, or of the first that have two to tell."""
    outcome, rows, n_shown = held.outcome.of_interest, [], 0
    for name in columns:
        column = _halves(as_levels(columns[name]))
        events = count_patients(column[outcome.event], outcome.patients[outcome.event])
        events = events.drop(OTHER, errors="ignore")
        if not are_named and ((events >= FEWEST).sum() < 2 or n_shown == _MOST_COLUMNS):
            continue
        n_shown += 1
        groups = {level: held.take(np.flatnonzero(column == level)) for level in events.index}
        scores = {
            level: _scores(group, model, held.main_horizon) for level, group in groups.items()
        }
        c_indices, _, ratios = zip(*scores.values(), strict=True) if scores else [()] * 3
        differ = _differ(c_indices, "logit"), _differ(ratios, "log")
        for level, (c_index, slope, ratio) in scores.items():
            numbers = *c_index[:3], *slope[:3], *ratio[:3], ratio.p_value, *differ
            rows.append((name, level, *groups[level].sizes().values(), *numbers))
    return pd.DataFrame(rows, columns=_COLUMNS).set_index(_COLUMNS[:2])


def _scores(group: HeldOutSet, model: str, horizon: int | None) -> list[Score]:
    """Return C, the slope, and observed over expected events, where there are enough events."""
    if not group.n_events():
        return [Score()] * 3
    score_set(group, model, [C_INDEX, SLOPE, EVENTS], errors=True)
    record, ratio = Record([group]), Score()
    if horizon is not None:
        ratio = record.score(model, EVENTS, horizon)
        # Far fewer events than predicted are as telling as far more.
        observed = group.n_events(group.settings.horizons[horizon])
        ratio = ratio if max(observed, observed / ratio.estimate) >= FEWEST else Score()
    if group.n_events() < FEWEST:
        return [Score(), Score(), ratio]
    return [record.score(model), record.score(model, SLOPE), ratio]


def _differ(scores: Sequence[Score], scale: str) -> float:
    """Return the p-value of Cochran's test that some levels share one true value."""
    known = [s for s in scores if s.ci_lower < s.estimate < s.ci_upper]
    if len(known) < 2:
        return np.nan
    values, errors = [s.estimate for s in known], [s.standard_error for s in known]
    return pool_estimates(values, errors, scale=scale).heterogeneity_pvalue


def _halves(column: pd.Series) -> pd.Series:
    """Split a number at its median, rounded to two digits if that still splits it."""
    if column.dtype.kind != "f":
        return column
    middle, rounded = column.median(), float(f"{column.median():.2g}")
    middle = rounded if column.quantile(0.4) <= rounded <= column.quantile(0.6) else middle
    return pd.cut(column, [-np.inf, middle, np.inf], labels=[f"≤ {middle:.4g}", f"> {middle:.4g}"])
