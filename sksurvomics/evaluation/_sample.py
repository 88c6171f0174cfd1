"""The checked patients that models are fitted to and scored on."""

import warnings
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

from sksurvomics.core.leaks import outcome_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import (
    CLINICAL,
    SEPARATOR,
    STRATA,
    Views,
    as_index,
    parse_views,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood
from sksurvomics.evaluation._choices import with_cause
from sksurvomics.evaluation._patients import FEWEST_PATIENTS, count_patients
from sksurvomics.evaluation._record import HeldOutSet, Settings, patient_table
from sksurvomics.evaluation._reference import as_recorded
from sksurvomics.heads import repeated_patients
from sksurvomics.model_selection import (
    Indices,
    OnEvents,
    RepeatedSurvivalKFold,
    can_resample,
    group_codes,
)
from sksurvomics.preprocessing import ViewScaler
from sksurvomics.transfer import carry


@dataclass(frozen=True)
class Sample:
    """Features, outcomes, groups and references, by row. Make one with :func:`check_sample`."""

    data: Views
    outcome: Outcome
    groups: Indices | None
    references: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def weighted(self) -> bool:
        """Whether any row has a weight other than 1."""
        return bool((self.outcome.weight != 1).any())

    def rows(self, which: Indices) -> "Sample":
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[which]
        data, outcome = self.data.rows(which), self.outcome.rows(which)
        references = {name: values.iloc[which] for name, values in self.references.items()}
        return Sample(data, outcome, groups, references)

    def with_only(self, clinical: pd.DataFrame) -> "Sample":
        """Return the same patients and strata, with these clinical columns as the only features."""
        X = clinical.add_prefix(CLINICAL + SEPARATOR).set_axis(self.data.ids)
        X.attrs = {"columns": clinical.attrs.get("columns", {})}
        strata = self.data.frame(STRATA) if STRATA in self.data.positions else {}
        for name, column in strata.items():
            X[STRATA + SEPARATOR + split_name(name)[1]] = column.array
        return replace(self, data=parse_views(X))

    def of_reference(self, name: str) -> "Sample":
        """Return the same patients, with a reference as their only feature."""
        return self.with_only(self.references[name].to_frame())

    def with_copies_grouped(self, cv: object) -> "Sample":
        """Group rows that are exact copies under other IDs, if ``cv`` keeps groups together."""
        if self.groups is not None or self.outcome.patient is not None:
            return self
        copies = repeated_patients(self.data, PartialLikelihood(self.outcome.of_interest))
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

    def as_set(self, settings: Settings, given: Any = None, tests: Any = ()) -> HeldOutSet:
        """Return the rows as the record holds them. Groups are units, if ``tests`` hold enough."""
        patients = patient_table(self.data.ids, self.data.strata())
        if can_resample(self.groups, tests):
            patients["unit"] = self.groups
        held = HeldOutSet(patients, self.outcome, settings, given)
        for name, values in self.references.items():
            held.references[name] = as_recorded(values, self.outcome.patients)
        return held.as_cohort(None)

    def without_rare_labels(self, text: str) -> str:
        """Blank out the labels of one or two patients that a message quotes, before it is kept."""
        for view in self.data.positions.keys() & {CLINICAL, STRATA}:
            for _, column in self.data.frame(view).select_dtypes(exclude="number").items():
                counts = count_patients(column.astype(str), self.outcome.patients)
                for rare in counts.index[counts < FEWEST_PATIENTS]:
                    text = text.replace(repr(rare), "'…'").replace(repr(rare.casefold()), "'…'")
                    # An indented line is one to copy into a cohort.toml, where labels may be bare.
                    lines = text.split("\n")
                    text = "\n".join(x for x in lines if not (x.startswith("    ") and rare in x))
        return text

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
        parts = walk(model), *walk(model).members.values()
        searches = [search for part in parts for search in part.searches]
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
    strata = data.strata()
    options: Any = {"strata": strata, "sample_weight": sample_weight, "entry": True}
    outcome = as_outcome(y, data.X, causes=True, **options)
    if cause is None and not (outcome.cause_names or outcome.cause_of_interest):
        as_outcome(y, data.X, **options)  # which names the field, if it is coded 1/2
    outcome = with_cause(outcome, cause or outcome.cause_of_interest)
    for view in data.omics:
        if all(dtype.kind == "f" for dtype in set(data.frame(view).dtypes)):
            data.refuse_infinite(view, data.raw(view))
    _refuse_outcome_columns(data, outcome)
    return Sample(data, outcome, None if groups is None else group_codes(groups, data.X))


def _searches_by_group(model: BaseEstimator) -> bool:
    """Whether a model is a search whose splitter uses groups; the others warn if given any."""
    cv = getattr(model, "cv", None)
    cv = cv.cv if isinstance(cv, OnEvents) else cv
    if cv is None or not (hasattr(model, "scoring") and hasattr(cv, "get_metadata_routing")):
        return False
    return bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def _refuse_outcome_columns(data: Views, outcome: Outcome) -> None:
    """Name the features that hold an outcome's time or status, by their name or their values."""
    statuses = {"os": outcome.event}
    if outcome.cause is not None:
        statuses |= {f"cause{cause}": outcome.cause == cause for cause in outcome.causes}
    outcomes = pd.DataFrame()
    for name, event in statuses.items():
        outcomes[f"{name}_time"], outcomes[f"{name}_event"] = outcome.time, event.astype(float)
    found = []
    for view in data.features:
        frame = data.frame(view).copy(deep=False)
        full_names = {split_name(column)[1]: column for column in frame.columns.tolist()}
        frame.index, frame.columns = outcomes.index, list(full_names)
        numbers, labels = _numbers_and_labels(frame)
        names = _copies(numbers, outcomes, view != CLINICAL) + _copies(labels, outcomes, False)
        found += [full_names[name] for name in names]
    if found:
        raise ValueError(
            f"X holds an outcome's time or status in {listing(found, 20)}, so the scores would be "
            "too good to be true. Drop these columns. If one is known at baseline and only its "
            "name reads like an outcome, rename it."
        )


def _numbers_and_labels(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the numeric columns as floats, which a wide view is screened as, and the others."""
    if np.dtype(object) in set(frame.dtypes):
        frame = frame.infer_objects()
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    numbers = frame.iloc[:, as_index(np.flatnonzero(numeric))]
    if not all(dtype in (np.float32, np.float64) for dtype in set(numbers.dtypes)):
        block = numbers.to_numpy(np.float64, na_value=np.nan)
        numbers = pd.DataFrame(block, columns=numbers.columns, copy=False)
    return numbers, frame.loc[:, ~numeric]


def _copies(table: pd.DataFrame, outcomes: pd.DataFrame, genes: bool) -> list[str]:
    # Rows that repeat a patient are no further evidence: any age would seem to tell the status.
    distinct = ~outcomes.duplicated()
    if genes:  # spare a wide view the copy. Clinical columns may give the time away in pairs.
        table = table[outcome_columns(table, outcomes, genes=genes)]
    return outcome_columns(table[distinct], outcomes, genes=genes)
