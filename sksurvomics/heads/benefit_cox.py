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
from sksurvomics.core.units import Times
from sksurvomics.core.views import CLINICAL, SEPARATOR, Features, Views, label, parse_views
from sksurvomics.cox import Floats, PartialLikelihood, ScoreTest
from sksurvomics.heads._base import PipelineHead
from sksurvomics.heads._closed_form import EvidenceHead, Stage
from sksurvomics.heads._curves import restricted_mean_survival_time
from sksurvomics.preprocessing import ViewScaler

_NO_ARM = (
    "Every patient needs one of the two arms that the model compares. Set it with "
    "in_arm(X, treated), or use predict_benefit."
)
_BEYOND_CHANCE = 1e-4  # the share of truly randomised trials that may be refused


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
        scaler = ViewScaler()
        scaled: pd.DataFrame = scaler.fit_transform(self.in_arm(data.X, arm))
        at = np.flatnonzero(data.X.columns[scaler.source_columns()] == self.column_)
        if len(at) != 1 or scaled.iloc[:, at[0]].nunique() != 2:
            raise ValueError(f"An arm of {self.column_!r} has too few patients to learn from.")
        check_randomised(scaled.drop(columns=scaled.columns[at]), arm)
        head = ArmCox(scaled.columns[at[0]], self.ties).fit(scaled, outcome)
        self.pipeline_ = Pipeline([("scale", scaler), ("cox", head)])
        return self

    def _input(self, X: Features) -> Features:
        check_is_fitted(self)
        arms = pd.DataFrame(X).get(self.column_, pd.Series([None])).astype(object)
        if not {label(arm).casefold() for arm in arms.unique()} <= {
            a.casefold() for a in self.arms_
        }:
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


def two_arms(
    data: Views, treatment: str, control: Any, treated: Any
) -> tuple[str, list[Any], NDArray[np.intp]]:
    """Return the arm's column, its two labels, and 0, 1 or -1 for control, treated or neither."""
    known = data.names(CLINICAL).tolist() if CLINICAL in data.positions and data.is_frame else []
    by_name = {name.casefold(): name for name in known}
    column = by_name.get(treatment.casefold()) or by_name.get(
        f"{CLINICAL}{SEPARATOR}{treatment}".casefold()
    )
    if column is None:
        raise ValueError(f"treatment={treatment!r} is not a clinical column: {listing(known, 20)}.")
    given = data.X[column].astype(object).map(label, na_action="ignore")
    keys = given.map(str.casefold, na_action="ignore")
    labels = dict(zip(keys.dropna()[::-1], given.dropna()[::-1], strict=True))
    wanted = [label(arm).casefold() for arm in (control, treated) if arm is not None]
    if treated is None and len(labels) == 2:
        wanted += [key for key in labels if key not in wanted]
    if len(set(wanted)) != 2 or not set(wanted) <= set(labels):
        raise ValueError(
            f"The arms in {column!r} are {listing(sorted(labels.values()), 10)}. Name one as "
            "control= and, if there are more than two, another as treated=."
        )
    if count := int(keys.isna().sum()):
        message = f"Dropped {count} patient(s) with no arm in {column!r}."
        warnings.warn(message, DroppedPatientsWarning, stacklevel=3)
    return column, [labels[key] for key in wanted], pd.Index(wanted).get_indexer(keys)


def check_randomised(scaled: pd.DataFrame, arm: NDArray[np.intp]) -> None:
    """Refuse arms that scaled baseline data predict, within strata, or that differ in assays."""
    if not scaled.shape[1]:
        return
    data = parse_views(scaled)
    # Being treated is put as an event at one common time, for which the score test is at hand.
    outcome = Outcome(arm == 1, np.ones(len(arm)), np.ones(len(arm)), np.zeros(len(arm), np.intp))
    outcome = as_outcome(outcome, scaled, strata=data.strata())
    nothing = np.zeros((len(arm), 0))
    cox = PartialLikelihood(outcome, "breslow")
    test = ScoreTest(cox, nothing.sum(axis=1), nothing, outcome.patients, robust=True)
    blocks = {view: data.filled(view)[0] for view in data.features}
    names = {view: data.names(view) for view in data.features}
    blocks["assays"] = np.array([data.present(view) for view in data.features], np.float32).T
    names["assays"] = pd.Index([f"having {view} data" for view in data.features])
    for view, block in blocks.items():
        test.adjust(block, np.ones(len(arm), dtype=bool))
        if test.test(block)[1] < _BEYOND_CHANCE / len(blocks):
            closeness = np.abs(arm @ block) / (np.linalg.norm(block, axis=0) + 1e-9)
            raise ValueError(
                "This is no randomised comparison: the patients' other data predict their arm, "
                f"above all {listing(names[view][np.argsort(-closeness)[:3]])}. If a column was "
                "measured after treatment began, leave it out. If allocation differed between "
                "groups of patients, make those the strata."
            )
