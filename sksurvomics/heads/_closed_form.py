"""The heads whose risk is a sum of named terms, and so can be explained exactly."""

from collections.abc import Callable
from copy import copy

import numpy as np

from sksurvomics.core.matching import match_views
from sksurvomics.core.prior import Prior
from sksurvomics.core.views import CLINICAL, Features, Views
from sksurvomics.cox import Floats, PartialLikelihood, dot, unidentified
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._baseline import groupings
from sksurvomics.heads._linear import Design
from sksurvomics.heads._patients import effective_likelihood
from sksurvomics.heads.terms import (
    RIDGE,
    LinearTerm,
    Patients,
    Term,
    TimeEffect,
    Training,
    Uncertainty,
    add_prior_scores,
)

#: A function that adds terms of one kind to a fit.
Stage = Callable[[Training], None]


def linear_coef(terms: list[Term], n_features: int, kind: str | None = None) -> Floats:
    """Return each column's coefficient, summed over the linear terms or those of one kind."""
    coef = np.zeros(n_features)
    for term in terms:
        if isinstance(term, LinearTerm) and kind in (None, term.kind):
            coef[term.columns] += term.coef
    return coef


class ClosedFormHead(SurvivalHead):
    """Base class of the Cox models whose risk is the sum of ``terms_``, of ``x - mean_``.

    Attributes
    ----------
    unidentified_ : ndarray of shape (n_directions, n_features)
        Changes of the coefficients that the data cannot tell from none, as when a label fills one
        stratum. A contrast that any of them would move has no hazard ratio. Only the clinical
        columns are examined, or all columns of an unpenalised fit.
    """

    terms_: list[Term]
    mean_: Floats
    prior: Prior | None = None
    uncertainty_: Uncertainty | None

    def _store(self, design: Design, coef: Floats) -> Floats:
        """Keep coefficients of ``design.Z`` as a term per view, and return the training risks."""
        self.mean_ = design.to_input(design.mean, scaled=False)
        self.terms_ = [
            LinearTerm("linear", view, design.positions[at], coef[at] / design.scale[at])
            for view, at in design.slices.items()
        ]
        self.uncertainty_ = None
        return dot(design.Z, coef)

    def _find_unidentified(self, data: Views, cox: PartialLikelihood, risk: Floats) -> None:
        views = {view: data.positions[view] for view in self._examined_views(data)}
        self.unidentified_ = np.zeros((0, data.X.shape[1]))
        if views:
            design = Design(Views(data.X, views), cox.weight, True, False)
            self.unidentified_ = design.to_input(unidentified(design.Z, cox.at(risk)))

    def _examined_views(self, data: Views) -> list[str]:
        return [view for view in data.features if view == CLINICAL]

    def _forget_uncertainty(self) -> None:
        self.uncertainty_ = None

    @property
    def is_linear(self) -> bool:
        """Whether ``coef_`` gives the whole risk."""
        return all(isinstance(term, LinearTerm | TimeEffect) for term in self.terms_)

    @property
    def coef_(self) -> Floats:
        """Log hazard ratios per unit of the head's input; 0 for strata and constant columns."""
        return self._coef()

    def _coef(self, kind: str | None = None) -> Floats:
        return self.recalibration_slope_ * linear_coef(self.terms_, len(self.mean_), kind)

    def _risk(self, data: Views) -> Floats:
        if self.prior is not None:
            self.prior.check_patients(data.X)
        patients = Patients(data, self.mean_)
        return sum((term.risk(patients) for term in self.terms_), np.zeros(len(data)))

    def _changes(self, data: Views) -> tuple[Floats, Floats]:
        if not (changing := [term for term in self.terms_ if isinstance(term, TimeEffect)]):
            return super()._changes(data)
        patients = Patients(data, self.mean_)
        return changing[0].cuts, np.sum([term.by_period(patients) for term in changing], axis=0)

    def at_time(self, time: float) -> "ClosedFormHead":
        """Return a copy whose ``predict`` gives the log hazard ratios at one time."""
        head, period = copy(self), int(np.searchsorted(self.baseline_.cuts, time))
        head.terms_ = [t.in_period(period) if isinstance(t, TimeEffect) else t for t in self.terms_]
        return head

    def risk_gradient(self, X: Features) -> Floats:
        """Return the derivative of each patient's risk in each column.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients, n_features)
            0 for missing views and strata.
        """
        patients = self._patients(X)
        gradient = np.zeros((len(patients), len(self.mean_)))
        for term in self.terms_:
            term.add_gradient(patients, gradient)
        gradient *= self.recalibration_slope_
        return gradient

    def attribute(self, X: Features, background: Features) -> Floats:
        """Return each column's exact Shapley value. For a pipeline, use :func:`explain`.

        Parameters
        ----------
        X, background : DataFrame or array
            The patients to explain, and those to compare them with, who have the same views.

        Returns
        -------
        ndarray of shape (n_patients, n_features)
        """
        patients, reference = self._patients(X), self._patients(background)
        values = np.zeros((len(patients), len(self.mean_)))
        for term in self.terms_:
            term.add_attribution(patients, reference, values)
        values *= self.recalibration_slope_
        return values

    def _patients(self, X: Features) -> Patients:
        return Patients(match_views(self, X), self.mean_)


class EvidenceHead(ClosedFormHead):
    """Base class of the models that learn each term's prior variance by marginal likelihood.

    A subclass lists, in ``_stages``, the functions that add its terms.
    """

    max_iter: int

    def _stages(self) -> list[Stage]:
        raise NotImplementedError

    def _add_prior_scores(self, training: Training) -> None:
        if self.prior is not None:
            add_prior_scores(training, self.prior.scores_for(training.data))

    def _train(self, data: Views, cox: PartialLikelihood) -> Training:
        training = Training(data, effective_likelihood(data, cox), self.max_iter)
        for stage in self._stages():
            stage(training)
        training.finish()
        return training

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        if self.prior is not None:
            self.prior.check_patients(data.X)
            self.prior.check_outcomes(cox.outcome)
        training = self._train(data, cox)
        self.prior_trust_ = training.prior_trust
        self.terms_, self.mean_, self.n_iter_ = training.terms, training.mean, training.n_iter
        self.penalties_ = dict.fromkeys(data.features, np.inf)
        self.theta_ = dict.fromkeys(data.features, 0.0)
        self.effective_dof_ = dict.fromkeys(data.features, 0.0)
        for term, block in training.blocks.items():
            if term.kind == RIDGE:
                view = term.views[0]
                self.penalties_[view] = float(1 / block.variance / training.cox.weight.sum())
                self.theta_[view], self.effective_dof_[view] = float(block.theta), block.dof
        risk = training.finish()
        self.uncertainty_ = Uncertainty(
            training.unfitted,
            training.cox,
            groupings(data, training.cox.outcome),
            risk,
            training.other_variance,
            training.strong_variance,
        )
        return risk
