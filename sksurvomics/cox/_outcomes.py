"""From a user's outcomes, weights and strata to the likelihood."""

from numpy.typing import ArrayLike

from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Views
from sksurvomics.cox._likelihood import PartialLikelihood


def training_data(
    data: Views, y: Target | Outcome, sample_weight: ArrayLike | None, ties: str
) -> tuple[Views, PartialLikelihood]:
    """Check the outcomes, drop patients of weight 0, and set up the likelihood."""
    if not data.features:
        raise ValueError("X holds only strata. Add clinical or omics columns.")
    outcome = as_outcome(y, data.X, sample_weight=sample_weight, entry=True)
    if not (used := outcome.weight > 0).all():
        data, outcome = data.rows(used), outcome.rows(used)
    if len(data) < 2:
        raise ValueError("A survival model cannot be fitted on 1 sample; give more patients.")
    return data, PartialLikelihood(as_outcome(outcome, strata=data.strata(), entry=True), ties)
