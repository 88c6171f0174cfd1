"""Wald intervals and the proportional-hazards test of an unpenalised Cox fit."""

import numpy as np
import pandas as pd
from scipy import stats

from sksurvomics.cox import Floats, PartialLikelihood, information


def wald_table(coef: Floats, se: Floats, level: float) -> dict[str, Floats]:
    """Return standard errors, intervals of the hazard ratio, z and two-sided p-values."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    margin = stats.norm.isf((1 - level) / 2) * se
    with np.errstate(over="ignore"):
        lower, upper = np.exp(coef - margin), np.exp(coef + margin)
    z = coef / se
    return {
        "se": se,
        "ci_lower": lower,
        "ci_upper": upper,
        "z": z,
        "p_value": 2 * stats.norm.sf(abs(z)),
    }


def schoenfeld_test(
    Z: Floats, risk: Floats, cox: PartialLikelihood, names: list[str]
) -> pd.DataFrame:
    """Test each column, then all, for a trend of its effect in the rank of event time.

    This is Grambsch and Therneau's (1994) test on scaled Schoenfeld residuals.
    """
    residuals, times = [], []
    for stratum in np.unique(cox.strata):
        order = cox.outcome.risk_sets.order
        rows = order[cox.strata[order] == stratum]
        time, event = cox.time[rows], cox.event[rows]
        relative = np.exp(risk[rows] - risk[rows].max())
        moments = relative[:, None] * np.column_stack([np.ones(len(rows)), Z[rows]])
        at_risk = np.cumsum(moments[::-1], axis=0)[::-1]
        for moment in np.unique(time[event]):
            tied = event & (time == moment)
            gone = np.arange(tied.sum()) / tied.sum() * (cox.ties == "efron")
            sums = at_risk[np.searchsorted(time, moment)] - np.outer(
                gone, moments[tied].sum(axis=0)
            )
            residuals.append(Z[rows[tied]] - (sums[:, 1:] / sums[:, :1]).mean(axis=0))
            times.append(time[tied])
    rank = stats.rankdata(np.concatenate(times))
    rank -= rank.mean()
    trend = rank @ np.vstack(residuals)
    covariance = np.linalg.inv(information(Z, cox.at(risk)))
    scaled = covariance @ trend
    statistic = np.append(scaled**2 / covariance.diagonal(), trend @ scaled) / np.mean(rank**2)
    df = np.append(np.ones(len(names), dtype=int), len(names))
    table = {"chi2": statistic, "df": df, "p_value": stats.chi2.sf(statistic, df)}
    return pd.DataFrame(table, index=pd.Index([*names, "global"], name="feature"))
