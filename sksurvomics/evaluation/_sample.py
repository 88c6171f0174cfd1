"""The checked patients that models are fitted to and scored on."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Views
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood
from sksurvomics.evaluation._leakage import refuse_outcome_columns
from sksurvomics.heads import repeated_patients
from sksurvomics.model_selection import (
    Indices,
    OnEvents,
    RepeatedSurvivalKFold,
    group_codes,
    patient_codes,
)
from sksurvomics.preprocessing import ViewScaler
from sksurvomics.transfer import carry


@dataclass(frozen=True)
class Sample:
    """Features, outcomes and groups, row by row. Make one with :func:`check_sample`."""

    data: Views
    outcome: Outcome
    groups: Indices | None
    cause: int | None  # the one that is scored, if causes compete

    @property
    def weighted(self) -> bool:
        """Whether any row has a weight other than 1."""
        return bool((self.outcome.weight != 1).any())

    @property
    def of_interest(self) -> Outcome:
        """The outcome with any competing causes censored."""
        return self.outcome.of_cause(self.cause or 1)

    @property
    def patients(self) -> Indices:
        """The patient of each row."""
        return patient_codes(self.data.X)

    @property
    def has_intervals(self) -> bool:
        """Whether some patient's follow-up is split into start–stop rows."""
        if self.outcome.entry is None:
            return False
        starts = np.unique(np.column_stack([self.patients, self.outcome.entry]), axis=0)
        return len(starts) > self.patients.max() + 1

    def rows(self, which: Indices) -> "Sample":
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[which]
        data, outcome = self.data.rows(which), self.outcome.rows(which)
        return replace(self, data=data, outcome=outcome, groups=groups)

    def with_copies_grouped(self, cv: object) -> "Sample":
        """Group rows that are exact copies under other IDs, if ``cv`` keeps groups together."""
        if self.groups is not None or self.patients.max() + 1 < len(self.data):
            return self
        copies = repeated_patients(self.data, PartialLikelihood(self.of_interest))
        if not (count := len(copies) - len(np.unique(copies))):
            return self
        can_group = cv is None or isinstance(cv, Integral | RepeatedSurvivalKFold)
        remedy = "A copy in the training set inflates a score. Give a patient's rows one ID."
        warnings.warn(
            f"{count} row(s) have the same features and outcome as another. "
            + ("They are kept in one fold, and count as one patient." if can_group else remedy),
            stacklevel=3,
        )
        return replace(self, groups=copies) if can_group else self

    def fit_copy(self, model: BaseEstimator) -> BaseEstimator:
        """Fit a copy of a model. A search gets any groups it needs, and must score something."""
        options: dict[str, ArrayLike] = {}
        if self.groups is not None and _searches_by_group(model):
            options["groups"] = self.groups
        if self.weighted:
            options |= dict.fromkeys(walk(model).weight_parameters(), self.outcome.weight)
        model = clone(model)
        # Weights are addressed by step name, which metadata routing would refuse.
        with config_context(enable_metadata_routing=False if self.weighted else None):
            model.fit(self.data.X, self.outcome.to_array(), **options)
        searches = [
            s for part in (walk(model), *walk(model).members.values()) for s in part.searches
        ]
        if any(np.isnan(getattr(search, "best_score_", 0.0)) for search in searches):
            raise ValueError(
                "The search scored every candidate NaN, so its choice is arbitrary. An inner fold "
                "may have no event: give the search cv=RepeatedSurvivalKFold(3, 1)."
            )
        return model

    def carried_to(self, test: "Sample", model: BaseEstimator) -> BaseEstimator:
        """Return a model that was fitted here, adapted to any test cohort that it has not seen."""
        new = test.data.cohorts().keys() - self.data.cohorts().keys()
        if new and any(isinstance(step, ViewScaler) for _, step in walk(model).everything()):
            return carry(model, test.data.X)[0]
        return model


def check_sample(
    data: Views,
    y: Target | Outcome,
    groups: ArrayLike | None,
    sample_weight: ArrayLike | None,
    cause: int | str | None,
) -> Sample:
    """Match the outcomes and groups to the features, and refuse features that are the outcome."""
    outcome = as_outcome(
        y,
        data.X,
        strata=data.strata(),
        sample_weight=sample_weight,
        entry=True,
        causes=cause is not None,
    )
    if cause is not None and cause not in outcome.causes:
        raise ValueError(
            f"y has no event of cause {cause!r}. Choose cause= from {listing(outcome.causes)}."
        )
    cause = None if cause is None or outcome.cause is None else int(cause)
    for view in data.omics:
        if all(dtype.kind == "f" for dtype in set(data.frame(view).dtypes)):
            data.refuse_infinite(view, data.raw(view))
    refuse_outcome_columns(data, outcome)
    return Sample(data, outcome, None if groups is None else group_codes(groups, data.X), cause)


def _searches_by_group(model: BaseEstimator) -> bool:
    """Whether a model is a search whose splitter uses groups; the others warn if given any."""
    cv = getattr(model, "cv", None)
    cv = cv.cv if isinstance(cv, OnEvents) else cv
    if cv is None or not (hasattr(model, "scoring") and hasattr(cv, "get_metadata_routing")):
        return False
    return bool(cv.get_metadata_routing().consumes("split", ["groups"]))
