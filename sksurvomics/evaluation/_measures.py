"""The table of measures. Each has one definition, and a row here puts it in every result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from sksurvomics import metrics
from sksurvomics.core.outcome import Outcome
from sksurvomics.cox import Floats
from sksurvomics.evaluation._ratios import SCORE, SHARED_TRAINING
from sksurvomics.evaluation._record import HeldOutSet

_UNKNOWN = (np.nan, np.nan)


class Scored:
    """One model's predictions for one set of patients, as a measure gets them.

    Attributes
    ----------
    outcome : Outcome
        It carries the strata, the weights and the cause of interest into any metric.
    risk : ndarray
    log_hazard : ndarray or None
        If the model gives log hazard ratios.
    tau : float or None
        The last time that counts.
    time : float or None
        The horizon, for a measure that has one.
    probability, risk_at : ndarray or None
        Survival or a cause's incidence at that time, and a risk that ranks patients as it does.
    """

    def __init__(self, held: HeldOutSet, model: str, horizon: int | None = None):
        self.held, self.model = held, model
        self.ratios: Any = held.ratios.get(model)
        self.outcome: Outcome = held.followed
        self.tau = max(held.settings.grid, default=None) if held.needs_given is None else None
        self.time: Any = None if horizon is None else held.settings.horizons[horizon]
        self.probability: Any = None
        self.risk_at: Any = None
        found = held.predictions[model]
        if horizon is not None and held.has_probabilities:
            self.outcome, rows = held.at(held.settings.horizons[horizon])
            found = found.take(rows)
            self.risk_at = found.risk if len(self.outcome) else None
            if found.curves is not None and len(self.outcome):
                self.probability = chance = found.curves[:, horizon]
                incidence = 1 - chance if self.outcome.cause_of_interest is None else chance
                self.risk_at = metrics.risk_of_incidence(incidence, found.risk)
        self.risk: Floats = found.risk
        self.log_hazard: Any = found.log_hazard
        self.grid_curves: Any = None if held.has_own_starts else found.grid_curves


class Measure(NamedTuple):
    """A row of the table of measures.

    Attributes
    ----------
    name : str
        Its column in the results.
    function : callable
        From a :class:`Scored` to an estimate, whose standard error then comes from the bootstrap;
        or to the estimate and its standard error.
    scale : {"logit", "log", "identity"}
        On which its interval is symmetric, and cohorts are pooled.
    label : str
        Its name on the pages.
    needs : str
        The attribute of ``Scored`` without which it is NaN. With ``"probability"`` or
        ``"risk_at"``, it is found at each horizon.
    by_fold : bool
        Whether a cross-validation averages it over the folds. Otherwise it is found once, from
        each patient's mean prediction.
    """

    name: str
    function: Callable[[Scored], Any]
    scale: str
    label: str
    needs: str = "risk"
    by_fold: bool = True

    @property
    def at_horizons(self) -> bool:
        """Whether it has a value at each horizon."""
        return self.needs in ("probability", "risk_at")


def concordance(held: HeldOutSet, model: str) -> tuple[float, Any]:
    """Return Harrell's C, and each unit's influence on it."""
    pairs = metrics.Pairs(held.followed)
    ranks = pairs.ranks(held.predictions[model].risk)
    concordant, total = pairs.count(ranks)
    if not total:
        return np.nan, np.array([np.nan])
    return concordant / total, np.bincount(held.units, pairs.influence(ranks))


def _harrell(s: Scored) -> tuple[float, float]:
    value, influence = concordance(s.held, s.model)
    return value, float(np.linalg.norm(influence))


def _uno(s: Scored) -> float:
    return metrics.uno_concordance(s.outcome, s.risk, s.tau)


def _integrated_brier(s: Scored) -> float:
    grid = metrics.within_follow_up(s.held.settings.grid, s.outcome)
    if not np.ptp(grid):
        return metrics.brier_score(s.outcome, s.grid_curves, grid)[0]
    return metrics.integrated_brier_score(s.outcome, s.grid_curves, grid)


def _auc(s: Scored) -> float:
    # A reference ranks as it was published, whatever the fit that gave it probabilities.
    as_published = s.model in s.held.references and not s.held.has_own_starts
    return metrics.cumulative_auc(s.outcome, s.risk if as_published else s.risk_at, s.time)[0]


def _brier(s: Scored) -> float:
    return metrics.brier_score(s.outcome, s.probability, s.time)[0]


def _events(s: Scored) -> tuple[float, float]:
    found = metrics.observed_over_expected(s.outcome, s.probability, s.time)
    return found.estimate, found.standard_error


def _slope(s: Scored) -> tuple[float, float]:
    found = metrics.calibration_slope(s.outcome, s.log_hazard)
    return found.estimate, found.standard_error * (SHARED_TRAINING if s.held.shares_training else 1)


def _slope_at(s: Scored) -> tuple[float, float]:
    found = metrics.calibration_slope(s.outcome, s.risk_at, s.time)
    return found.estimate, found.standard_error


def _ratio(name: str, row: str, label: str) -> Measure:
    """Return the measure that is one of the score's rows in the table of hazard ratios."""

    def read(s: Scored) -> tuple[float, float]:
        if (SCORE, row) not in s.ratios.index.tolist():
            return _UNKNOWN
        ratio, upper = (s.ratios[column][SCORE, row] for column in ("hazard_ratio", "ci_upper"))
        return ratio, ratio * np.log(upper / ratio) / ndtri((1 + s.held.settings.level) / 2)

    return Measure(name, read, "log", label, "ratios", by_fold=False)


def adjusted_for(reference: str) -> Measure:
    """Return the measure of whether a model adds to a reference."""
    row = f"adjusted for {reference}"
    return _ratio(f"hazard_ratio_vs_{reference}", row, f"Hazard ratio per SD, {row}")


C_INDEX = Measure("c_index", _harrell, "logit", "Harrell's C")
SLOPE = Measure("calibration_slope", _slope, "identity", "Calibration slope", "log_hazard", False)
EVENTS = Measure(
    "observed_over_expected", _events, "log", "Observed / expected", "probability", False
)
#: Besides C, a model's difference from a reference is tested in these.
PAIRED = [
    Measure("auc", _auc, "logit", "AUC", "risk_at"),
    Measure("brier", _brier, "logit", "Brier score", "probability"),
]

#: Every measure, in the order of the results and the pages.
MEASURES = [
    C_INDEX,
    Measure("uno_c_index", _uno, "logit", "Uno's C", "tau"),
    Measure(
        "integrated_brier", _integrated_brier, "logit", "Integrated Brier score", "grid_curves"
    ),
    SLOPE,
    _ratio("hazard_ratio", "unadjusted", "Hazard ratio per SD"),
    _ratio("adjusted_hazard_ratio", "adjusted", "Adjusted hazard ratio per SD"),
    _ratio("omics_hazard_ratio", "omics part", "Hazard ratio of the omics part"),
    _ratio("residual_hazard_ratio", "beyond clinical", "Hazard ratio beyond clinical"),
    *PAIRED,
    EVENTS,
    Measure(
        "calibration_slope_at", _slope_at, "identity", "Slope at horizon", "probability", False
    ),
]
