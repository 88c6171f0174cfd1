"""The checked patients that models are fitted to and scored on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Views
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._leakage import refuse_outcome_columns
from sksurvomics.model_selection import Indices, OnEvents, group_codes


@dataclass(frozen=True)
class Sample:
    """Features, outcomes and groups, row by row. Make one with :func:`check_sample`."""

    data: Views
    outcome: Outcome
    groups: Indices | None

    def rows(self, which: Indices) -> "Sample":
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[which]
        data, outcome = self.data.rows(which), self.outcome.rows(which)
        return replace(self, data=data, outcome=outcome, groups=groups)

    def fit_copy(self, model: BaseEstimator) -> BaseEstimator:
        """Fit a copy of a model. A search gets any groups it needs, and must score something."""
        by_group = self.groups is not None and _searches_by_group(model)
        options = {"groups": self.groups} if by_group else {}
        model = clone(model)
        model.fit(self.data.X, self.outcome.to_array(), **options)
        if any(np.isnan(getattr(search, "best_score_", 0.0)) for search in walk(model).searches):
            raise ValueError(
                "The search scored every candidate NaN, so its choice is arbitrary. An inner fold "
                "may have no event: give the search cv=RepeatedSurvivalKFold(3, 1)."
            )
        return model


def check_sample(data: Views, y: Target, groups: ArrayLike | None) -> Sample:
    """Match the outcomes and groups to the features, and refuse features that are the outcome."""
    outcome = as_outcome(y, data.X, strata=data.strata())
    refuse_outcome_columns(data, outcome)
    return Sample(data, outcome, None if groups is None else group_codes(groups, data.X))


def _searches_by_group(model: BaseEstimator) -> bool:
    """Whether a model is a search whose splitter uses groups; the others warn if given any."""
    cv = getattr(model, "cv", None)
    cv = cv.cv if isinstance(cv, OnEvents) else cv
    if cv is None or not (hasattr(model, "scoring") and hasattr(cv, "get_metadata_routing")):
        return False
    return bool(cv.get_metadata_routing().consumes("split", ["groups"]))
