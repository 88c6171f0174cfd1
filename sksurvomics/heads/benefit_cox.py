"""Who gains from a treatment, learned from a randomised trial."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import sksurvomics.heads.terms as terms
from sksurvomics.core.base import TIES
from sksurvomics.core.cohort import DroppedPatientsWarning
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.recoding import find_column
from sksurvomics.core.units import Times
from sksurvomics.core.views import (
    CLINICAL,
    STRATA,
    Features,
    Views,
    label,
    parse_views,
    split_name,
    strata_codes,
)
from sksurvomics.cox import Floats, PartialLikelihood, sign_evidence
from sksurvomics.heads._base import PipelineHead
from sksurvomics.heads._closed_form import EvidenceHead, Stage
from sksurvomics.heads._curves import restricted_mean_survival_time
from sksurvomics.preprocessing import ViewScaler

_NO_ARM = (
    "Every patient needs one of the two arms that the model compares. Set it with "
    "in_arm(X, treated), or use predict_benefit."
)
# A Bayes factor. In simulated randomised trials, a view reached it in a few of 100,000.
_BEYOND_CHANCE = 500


@dataclass(eq=False, repr=False)
class BenefitCox(PipelineHead):
    """A Cox model in which a treatment's hazard ratio may depend on the patient.

    The log hazard is that of :class:`AdaptiveCox`, plus the arm times an average effect, which is
    hardly shrunk, and times a sum over the features, which vanishes without evidence. It scales the
    features itself: give it raw values. It holds only for a randomised trial, and refuses data in
    which the other columns predict the arm.

    Parameters
    ----------
    treatment : str
        The clinical column that holds each patient's arm.
    control : str or number
        The control arm's label.
    treated : str or number, optional
        The arm to compare with it, if there are more than two. Training leaves the others out.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.

    Attributes
    ----------
    arms_ : list
        The labels of the control arm and the treated one.
    pipeline_ : Pipeline
        What predicts, for the arm that ``X`` gives each patient.

    References
    ----------
    Tian, Alizadeh, Gentles and Tibshirani (2014). A simple method for estimating interactions
    between a treatment and a large number of covariates. JASA 109:1517.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> X["clinical__arm"] = ["placebo", "drug"] * 100
    >>> BenefitCox("arm", "placebo").fit(X, y).predict_benefit(X[:3], "2y").shape
    (3,)
    """

    treatment: str
    control: Any
    treated: Any = None
    ties: str = "efron"

    _parameter_constraints = {"treatment": [str], "ties": [TIES]}

    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> "BenefitCox":
        """Fit the model to the patients of the two arms.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`SurvivalHead.fit`, with raw values. A blank arm is never filled in: such
            patients are left out, with a warning.

        Returns
        -------
        self
        """
        data = self._start_fit(X)
        outcome = as_outcome(y, data.X, sample_weight=sample_weight, entry=True)
        self.column_, self.arms_, arm = two_arms(data, self.treatment, self.control, self.treated)
        data, outcome, arm = data.rows(arm >= 0), outcome.rows(arm >= 0), arm[arm >= 0]
        self.pipeline_ = self._fit_pipeline(self.in_arm(data.X, arm), outcome, check=True)
        return self

    def _fit_pipeline(self, X: pd.DataFrame, outcome: Outcome, check: bool = False) -> Pipeline:
        """Return a new ``pipeline_`` for some patients of the trial, whose arms are ``arms_``."""
        scaler = ViewScaler()
        scaled: pd.DataFrame = scaler.fit_transform(X)
        arm = scaled.columns[X.columns[scaler.source_columns()] == self.column_]
        if len(arm) != 1 or scaled[arm[0]].nunique() != 2:
            raise ValueError(f"An arm of {self.column_!r} has too few patients to learn from.")
        if check:
            check_randomised(scaled.drop(columns=arm), pd.factorize(scaled[arm[0]])[0])
        return Pipeline(
            [("scale", scaler), ("cox", ArmCox(arm[0], self.ties).fit(scaled, outcome))]
        )

    def _input(self, X: Features) -> Features:
        check_is_fitted(self)
        arms = pd.DataFrame(X).get(self.column_, pd.Series([None])).astype(object)
        known = {arm.casefold() for arm in self.arms_}
        if any(label(arm).casefold() not in known for arm in arms.unique()):
            raise ValueError(_NO_ARM)
        return X

    def in_arm(self, X: pd.DataFrame, treated: ArrayLike) -> pd.DataFrame:
        """Return the patients as if they were treated, or were not; ``X`` needs no arm."""
        arms = np.array(self.arms_, dtype=object)[np.asarray(treated, dtype=np.intp)]
        return X.assign(**{self.column_: arms})

    def predict_benefit(self, X: pd.DataFrame, time: Times, measure: str = "rmst") -> Floats:
        """Return what each patient gains from the treatment, by a horizon.

        Parameters
        ----------
        X : DataFrame
            The patients. Their arm is not read, and may be left out.
        time : float or str
            The horizon: in the unit of ``y``, or as ``"5y"``.
        measure : {"rmst", "survival"}, default="rmst"
            The gain in restricted mean survival time, in the unit of ``y``, or in the probability
            of being event-free then. For whole curves, pass :meth:`in_arm` to the curve methods.

        Returns
        -------
        ndarray of shape (n_patients,)
            Negative for harm. Under one hazard ratio, it still varies with the patient's risk.
        """
        check_is_fitted(self)
        if measure not in ("rmst", "survival"):
            raise ValueError(f"measure must be 'rmst' or 'survival', not {measure!r}.")
        control, treated = (
            restricted_mean_survival_time(self, patients, time)
            if measure == "rmst"
            else self.predict_survival_function(patients, times=[time])[:, 0]
            for patients in (self.in_arm(X, False), self.in_arm(X, True))
        )
        return treated - control

    def predict_log_hazard_ratio(self, X: pd.DataFrame) -> Floats:
        """Return each patient's log hazard ratio of treatment against control; below 0 is good."""
        check_is_fitted(self)
        return self.predict(self.in_arm(X, True)) - self.predict(self.in_arm(X, False))


@dataclass(eq=False, repr=False)
class ArmCox(EvidenceHead):
    """The head of :class:`BenefitCox`, on scaled columns, of which ``arm`` is the treatment."""

    arm: str
    ties: str = "efron"
    max_iter: int = 30

    def _stages(self) -> list[Stage]:
        arm = self.feature_names_in_.tolist().index(self.arm)
        return [
            partial(terms.add_treatment, arm=arm),
            terms.add_interactions,
            terms.add_time_effects,
        ]

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        self.arm_values_ = np.unique(data.X[self.arm])
        return super()._fit(data, cox)

    def _hazard(self, X: Features, times: Floats, starts: Floats | None) -> tuple[Floats, Floats]:
        # The scaler gives a blank or unseen label the mean, which lies between the two arms.
        values = pd.DataFrame(X)[[self.arm]].to_numpy()
        if not np.isclose(values, self.arm_values_).any(axis=1).all():
            raise ValueError(_NO_ARM)
        return super()._hazard(X, times, starts)


def read_arms(data: Views, treatment: str) -> tuple[str, pd.Series]:
    """Return the arm's column and its labels. Those that differ only in case are one."""
    known = data.names(CLINICAL) if CLINICAL in data.positions and data.is_frame else []
    bare = {name: split_name(name)[1] for name in known}
    try:
        column = treatment if treatment in bare else find_column(treatment, bare, "treatment")
    except ValueError as error:
        hint = "The arm goes in the clinical table. If reading left it out, name it in columns=."
        raise ValueError(f"{error} {hint}") from None
    given = data.X[column].astype(object).map(label, na_action="ignore")
    keys = given.map(str.casefold, na_action="ignore")
    return column, given.groupby(keys.to_numpy()).transform("first")


def two_arms(
    data: Views, treatment: str, control: Any, treated: Any
) -> tuple[str, list[Any], NDArray[np.intp]]:
    """Return the arm's column, its two labels, and 0, 1 or -1 for control, treated or neither."""
    column, given = read_arms(data, treatment)
    labels = {arm.casefold(): arm for arm in given.dropna().unique()}
    wanted = [label(arm).casefold() for arm in (control, treated) if arm is not None]
    if treated is None and len(labels) == 2:
        wanted += [key for key in labels if key not in wanted]
    if len(set(wanted)) != 2 or not set(wanted) <= set(labels):
        raise ValueError(
            f"The arms in {column!r} are {listing(sorted(labels.values()), 10)}. Name one as "
            "control= and, if there are more than two, another as treated=."
        )
    if count := int(given.isna().sum()):
        message = f"Dropped {count} patient(s) with no arm in {column!r}."
        warnings.warn(message, DroppedPatientsWarning, stacklevel=3)
    arms = [labels[key] for key in wanted]
    return column, arms, pd.Index(arms).get_indexer(given)


def check_randomised(scaled: pd.DataFrame, arm: NDArray[np.intp]) -> None:
    """Refuse arms that scaled baseline data predict, within strata, or that differ in assays."""
    if all(split_name(column)[0] == STRATA for column in scaled):
        return
    data = parse_views(scaled)
    strata = strata_codes(data.strata(), len(arm))
    blocks = {view: data.filled(view)[0] for view in data.features}
    names = {view: data.names(view) for view in data.features}
    blocks["assays"] = np.array([2 * data.present(view) for view in data.features], np.float32).T
    names["assays"] = pd.Index([f"having {view} data" for view in data.features])
    by_stratum = pd.Series(arm).groupby(strata)
    share, count = (by_stratum.transform(name).to_numpy() for name in ("mean", "size"))
    # This mix of the observed and expected variance holds for rare calls too (Delyon, 2009).
    variance = ((arm - share) ** 2 + 2 * share * (1 - share)) / 3 * count / (count - 1).clip(1)
    signs = ((arm - share) / np.sqrt(variance).clip(1e-9)).astype(np.float32)[None]
    for view, Z in blocks.items():
        for rows in by_stratum.indices.values():
            Z[rows] -= Z[rows].mean(axis=0)
        size = float(np.einsum("ij,ij", Z, Z)) / len(Z)
        Z *= 2 * np.sqrt(variance, dtype=np.float32)[:, None]
        if size and sign_evidence(Z, signs, size)[0] > np.log(_BEYOND_CHANCE):
            closeness = np.abs(signs[0] @ Z) / (np.linalg.norm(Z, axis=0) + 1e-9)
            raise ValueError(
                "This is no randomised comparison: the patients' other data predict their arm, "
                f"above all {listing(names[view][np.argsort(-closeness)[:3]])}. If a column was "
                "measured after treatment began, leave it out. If allocation differed between "
                "groups of patients, make those the strata."
            )
