"""Effects that change over follow-up, admitted to a model only on evidence."""

import math

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Columns, Floats, PartialLikelihood, posterior, split_periods
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import LinearTerm, Patients, Term
from sksurvomics.heads.terms._training import N_AXES, Training

_MAX_PERIODS, _EVENTS_PER_PERIOD = 6, 20
_COMPONENTS = 10
_MAX_PATIENTS = 20_000  # more add nothing to a few dozen coefficients


class TimeEffect(Term):
    """In period p, a view adds ``(x - mean)[columns] @ coef @ basis[p]`` to the log hazard ratio.

    The basis averages to 0 over the events, so the term adds nothing to ``predict``.

    Attributes
    ----------
    cuts : ndarray of shape (n_periods - 1,)
        The times in training at which one period ends and the next begins.
    basis : ndarray of shape (n_periods, n_shapes)
    coef : ndarray of shape (n_columns, n_shapes)
    """

    kind = "change over time"

    def __init__(
        self, view: str, columns: NDArray[np.intp], coef: Floats, cuts: Floats, basis: Floats
    ):
        self.views, self.columns, self.coef = [view], columns, coef
        self.cuts, self.basis = cuts, basis

    def keep(self, coef: Floats) -> None:
        self.coef = self.coef @ coef.reshape(-1, self.basis.shape[1])

    def risk(self, patients: Patients) -> Floats:
        return np.zeros(len(patients))

    def add_gradient(self, patients: Patients, out: Floats) -> None:
        pass

    def add_attribution(self, patients: Patients, background: Patients, out: Floats) -> None:
        pass

    def by_period(self, patients: Patients) -> Floats:
        """Return what the term adds to each patient's log hazard ratio, patients × periods."""
        return patients.dot(self.views[0], self.columns, self.coef) @ self.basis.T

    def in_period(self, period: int) -> LinearTerm:
        """Return what the term adds in one period."""
        coef = self.coef @ self.basis[period]
        return LinearTerm(self.kind, self.views[0], self.columns, coef)


def add_time_effects(training: Training) -> None:
    """Let the effects of the clinical columns, and of each view's leading components, change."""
    risk, outcome = training.finish(), training.cox.outcome
    cuts, basis = _periods(outcome.time[outcome.event], outcome.weight[outcome.event])
    if not len(cuts) or not training.views:
        return
    rows = np.arange(0, len(outcome), math.ceil(len(outcome) / _MAX_PATIENTS))
    pieces, patient, period = split_periods(outcome.rows(rows), cuts)
    patient = rows[patient]
    waiting: dict[TimeEffect, Block] = {}
    for name, view in training.views.items():
        axes, scores = view.Z.principal_axes(N_AXES, outcome.weight)
        count = axes.shape[1] if name == CLINICAL else _COMPONENTS
        axes, scores = axes[:, :count], scores[:, :count].astype(np.float64)
        squares = outcome.weight @ np.square(scores).sum(axis=1)
        size = float(squares / (outcome.weight @ view.Z.present))
        Z = (scores[patient, :, None] * basis[period, None, :]).reshape(len(patient), -1)
        term = TimeEffect(name, view.positions, axes / view.scale[:, None], cuts, basis)
        shape, rate = prior = _priors.TIME_GAMMA
        waiting[term] = Block(Columns(Z), size, (shape / rate) ** 2, prior)
    fit = posterior([], PartialLikelihood(pieces, training.cox.ties))
    fit.offset = fit.risk = risk[patient]
    admitted: list[TimeEffect] = []
    while waiting:
        prior_odds = _priors.TIME_ODDS[bool(admitted)] / len(training.views)
        factors = {
            term: fit.log_bayes_factor(b.Z.take() / np.sqrt(b.size), _priors.TIME_VARIANCES)
            for term, b in waiting.items()
        }
        best = max(factors, key=factors.__getitem__)
        if factors[best] + np.log(prior_odds) < 0:
            break
        admitted.append(best)
        fit.add(waiting.pop(best))
        fit.learn(training.max_iter)
    if admitted:
        fit.find_mode()
        for term, coef in zip(admitted, fit.coefs(), strict=True):
            term.keep(coef)
            training.add(term)
        training.other_variance += sum(block.dof for block in fit.blocks) / outcome.n_events


def _periods(times: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the cuts between periods of equally many events, and the shapes of change."""
    count = int(min(weight.sum() / _EVENTS_PER_PERIOD, _MAX_PERIODS))
    shares = np.arange(1, count) / max(count, 1)
    cuts = np.unique(np.quantile(times, shares, weights=weight, method="inverted_cdf"))
    cuts = cuts[cuts < times.max()]
    share = np.bincount(np.searchsorted(cuts, times), weight) / weight.sum()
    # Half a cosine wave is a steady drift, and a whole one, less likely, a rise and a fall.
    waves = np.array([1, 2])
    basis = np.sqrt(2) * np.cos(np.pi * np.outer(np.cumsum(share) - share / 2, waves)) / waves
    return cuts, basis - share @ basis
