"""From a user's outcomes, weights and strata to risk sets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvomics._outcome import check_weight, check_y
from sksurvomics._views import Views, strata_codes
from sksurvomics.cox._likelihood import RiskSets


def outcome_sets(
    data: Views, y: Any, sample_weight: ArrayLike | None, ties: str
) -> tuple[Views, RiskSets]:
    """Check the outcomes, drop patients of weight 0, and build the risk sets."""
    if not data.features:
        raise ValueError("X holds only strata. Add clinical or omics columns.")
    event, time = check_y(y, len(data))
    weight = check_weight(sample_weight, len(data))
    if not (used := weight > 0).all():
        data, weight = data.rows(used), weight[used]
        event, time = check_y(np.asarray(y)[used])
    if len(data) < 2:
        raise ValueError("A survival model cannot be fitted on 1 sample; give more patients.")
    return data, RiskSets(event, time, weight, strata_codes(data.strata(), len(data)), ties)
