"""Wald intervals of an unpenalised Cox fit."""

import numpy as np
from scipy import stats

from sksurvomics.cox import Floats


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
