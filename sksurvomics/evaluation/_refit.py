"""A model and its clinical rival, fitted on the features that the new cohorts have too."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.matching import match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, STRATA, Views, parse_views, take_columns
from sksurvomics.evaluation._models import make_compared, prepare_model
from sksurvomics.evaluation._new_cohorts import NewCohort
from sksurvomics.evaluation._sample import Sample, check_sample


class Training(NamedTuple):
    """What a model was fitted on. ``views`` holds each view's features: used, and in all."""

    n_patients: int
    n_events: int
    views: dict[str, tuple[int, int]]

    @property
    def lost_omics(self) -> bool:
        """Whether the cohort has omics features, and none of them could be used."""
        counts = [used for view, (used, _) in self.views.items() if view != CLINICAL]
        return bool(counts) and not any(counts)


def refit(
    model: BaseEstimator | str, training: NewCohort, cohorts: list[NewCohort], seed: int
) -> tuple[BaseEstimator, BaseEstimator | None, Training]:
    """Return the fitted model, the clinical model if there are common columns, and the sizes."""
    if not all(isinstance(cohort.X, pd.DataFrame) for cohort in (training, *cohorts)):
        raise ValueError("To find common features, the cohorts must be DataFrames with names.")
    whole = parse_views(training.X)
    common = _common_columns(whole, cohorts)
    data = parse_views(take_columns(whole.X, np.flatnonzero(common)))
    sample = check_sample(data, training.outcome, None, None, training.cause)
    fitted = sample.fit_copy(prepare_model("to validate", model, sample, seed))
    views = {
        v: (int(common[at].sum()), len(at)) for v, at in whole.positions.items() if v != STRATA
    }
    sizes = Training(len(data), int(sample.of_interest.event.sum()), views)
    return fitted, fit_clinical(sample, seed) if data.omics else None, sizes


def fit_clinical(sample: Sample, seed: int) -> BaseEstimator | None:
    """Fit the clinical baseline of ``compare``; None without clinical columns."""
    data = sample.data
    if CLINICAL not in data.positions or not data.is_frame or not data.present(CLINICAL).any():
        return None
    kept = np.sort([at for view in (CLINICAL, STRATA) for at in data.positions.get(view, ())])
    own = Sample(parse_views(take_columns(data.X, kept)), sample.outcome, None, sample.cause)
    return own.fit_copy(prepare_model(CLINICAL, make_compared(CLINICAL, seed), own, seed))


def _common_columns(data: Views, cohorts: list[NewCohort]) -> NDArray[np.bool_]:
    """Mark the strata, and the features that a new cohort has measured.

    Several platforms may have hardly a gene that all of them share, so one cohort is enough.
    """
    tables = [pd.DataFrame(cohort.X, copy=False) for cohort in cohorts]
    common = np.any([_measured(data.X.columns, X) for X in tables], axis=0)
    common[data.positions.get(STRATA, [])] = True
    if not any(common[data.positions[view]].any() for view in data.features):
        raise ValueError(
            f"The cohorts have no feature in common: the training cohort has "
            f"{listing(data.X.columns, 3)}, and {cohorts[0].name!r} has "
            f"{listing(tables[0].columns, 3)}. Name genes by symbol, Entrez or Ensembl ID."
        )
    return common


def _measured(columns: pd.Index, X: pd.DataFrame) -> NDArray[np.bool_]:
    return np.append(X.notna().any().to_numpy(), False)[match_columns(columns, X.columns)]
