"""Intervals for one patient's survival, from the posterior and the baseline's own error."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Curvature, Floats, PartialLikelihood
from sksurvomics.heads.terms._base import LinearTerm, Patients, Term
from sksurvomics.heads.terms._priors import true_signal_log_prior

_MAX_WHOLE, _AXES = 64, 12  # a wider block is kept as this many principal axes
_DEVIATIONS = np.linspace(0.01, 2.5, 125)  # of the risk that a view may truly carry
_UNPENALISED = 100.0  # a larger θ
_LOG_EXPONENTIAL = np.pi**2 / 6  # the variance of the logarithm of an exponential variable
_KNOTS, _EVENTS_PER_KNOT = 8, 5


class Uncertainty:
    """The variance of a patient's log cumulative hazard.

    With f the patient's features, it is (f − f̄(t))ᵀ C (f − f̄(t)) + Breslow's own variance, where
    C is the posterior covariance and f̄(t) the mean of those at risk, weighted by the hazard up to
    t. A wide view counts through its principal axes, and a constant for the rest.

    Parameters
    ----------
    blocks : mapping of Term to Block
        The terms as they were before they took their coefficients.
    cox : PartialLikelihood
    groupings : list
        The labels and the outcome of each way in which the baseline hazard groups the patients.
    risk : ndarray of shape (n,)
    other_variance : float
        What the terms without a block add to the variance of a risk.
    strong_variance : float
        The variance, over patients, of the risk that strong single features carry.
    """

    def __init__(
        self,
        blocks: Mapping[Term, Block],
        cox: PartialLikelihood,
        groupings: list[tuple[list[str], Outcome]],
        risk: Floats,
        other_variance: float = 0.0,
        strong_variance: float = 0.0,
    ):
        curvature = Curvature(cox)
        for term, block in blocks.items():
            width = block.Z.shape[1]
            whole = width <= _MAX_WHOLE or term.views == [CLINICAL] or block.theta > _UNPENALISED
            curvature.add(block, width if whole else _AXES)
        self.terms = [term.along(axes) for term, axes in zip(blocks, curvature.axes, strict=True)]
        self.covariance, self.rest = np.zeros((0, 0)), np.zeros(0)
        if blocks:
            curvature.update(risk)
            factors = _true_factors(blocks, curvature, strong_variance)
            self.covariance, self.rest = curvature.variances_under(factors)
        self.other_variance = other_variance
        features = np.hstack([np.zeros((len(cox), 0), np.float32), *curvature.scores])
        self.flattening = float(np.sqrt(1 + self.rest.sum() / _LOG_EXPONENTIAL) - 1)
        self.segments = [
            segment
            for _, outcome in groupings
            for segment in _segments(PartialLikelihood(outcome, "breslow"), risk, features)
        ]
        everyone = self.segments[-1]
        for at, segment in enumerate(self.segments):
            if not len(segment["times"]):  # its baseline is everyone's, times an unknown factor
                self.segments[at] = everyone | {"variance": everyone["variance"] + _LOG_EXPONENTIAL}

    def variance(
        self,
        patients: Patients,
        hazard: Floats,
        segments: NDArray[np.intp],
        starts: Floats,
        ends: Floats,
        before: Floats,
    ) -> Floats:
        """Return the variance of the log hazard between each patient's start and end.

        ``hazard`` is the cumulative hazard at the end, and ``before`` its share before the start.
        """
        parts = [term.features(patients) for term in self.terms]
        features = np.hstack([np.zeros((len(patients), 0)), *parts])
        # Unlearned risk draws every curve towards a cumulative hazard of 1.
        variance = self.other_variance + (self.flattening * np.log(hazard.clip(0.1, 10))) ** 2
        for term, rest in zip(self.terms, self.rest, strict=True):
            variance[patients.present(term.views[0])] += rest
        for segment in np.unique(segments):
            stored, rows = self.segments[min(segment, len(self.segments) - 1)], segments == segment
            early, early_mean = _breslow_at(stored, starts[rows])
            for k, share in enumerate(before[rows].T):
                whole, whole_mean = _breslow_at(stored, ends[rows, k])
                variance[rows, k] += np.maximum(whole - share**2 * early, 0) / (1 - share) ** 2
                mean = whole_mean + (whole_mean - early_mean) * (share / (1 - share))[:, None]
                apart = features[rows] - mean
                variance[rows, k] += np.einsum("ij,ij->i", apart @ self.covariance, apart)
        return variance


def _breslow_at(stored: dict[str, Any], times: Floats) -> tuple[Floats, Floats]:
    """Return the variance of the log baseline hazard at each time, and f̄."""
    variance = np.append(0, stored["variance"])[np.searchsorted(stored["times"], times, "right")]
    means = np.zeros((len(times), stored["means"].shape[1]))
    for j, column in enumerate(stored["means"].T if len(stored["knots"]) else ()):
        means[:, j] = np.interp(times, stored["knots"], column)
    return variance, means


def _true_factors(
    blocks: Mapping[Term, Block], curvature: Curvature, strong_variance: float
) -> Floats:
    """Return each omics view's true prior variance, over the one used.

    The fit's penalties are cautious, which predicts well but understates what it has missed. A few
    hundred patients say little of that, so this is the posterior's upper quartile, not its mean.
    """
    omics = {
        b: block
        for b, (term, block) in enumerate(blocks.items())
        if isinstance(term, LinearTerm) and term.views != [CLINICAL] and block.theta < _UNPENALISED
    }
    factors = np.ones(len(blocks))
    for b, block in omics.items():
        multiples = _DEVIATIONS**2 / block.theta
        # Risk that the fit cannot learn flattens all that it can, so it sees a smaller variance.
        unlearned = curvature.rest_variance[b] * multiples
        seen = multiples / (1 + unlearned / _LOG_EXPONENTIAL)
        log_prior = true_signal_log_prior(_DEVIATIONS, len(omics), strong_variance)
        chances = special.softmax(log_prior + curvature.log_evidence(b, seen))
        factors[b] = np.interp(0.75, np.cumsum(chances), multiples)
    return factors


def _segments(cox: PartialLikelihood, risk: Floats, features: NDArray[Any]) -> list[dict[str, Any]]:
    """Return, for each stratum, Breslow's variance at the event times and f̄ at a few of them.

    f̄ at every event time would give away the features of the patients who leave in between.
    """
    likelihood, sets = cox.at(risk), cox.outcome.risk_sets
    first = sets.order[sets.starts[:-1]]
    events = np.add.reduceat((cox.weight * cox.event)[sets.order], sets.starts[:-1])
    log_step, strata = likelihood.log_hazard(), cox.strata[first]
    factor, piece, segments = np.zeros(len(first)), np.zeros(len(first), dtype=int), []
    for stratum in range(strata.max() + 1):
        at = np.flatnonzero((strata == stratum) & (events > 0))
        step = np.exp(log_step[at] - log_step[at].max(initial=-np.inf))
        hazard, count = np.cumsum(step), np.clip(len(at) // _EVENTS_PER_KNOT, 1, _KNOTS)
        factor[at], piece[at] = step / events[at], np.arange(len(at)) * count // max(len(at), 1)
        ends = np.flatnonzero(np.diff(piece[at], append=-1))
        segments.append(
            {
                "times": cox.time[first[at]],
                "variance": np.cumsum(step**2 / events[at]) / (hazard**2 + 1e-300),
                "knots": cox.time[first[at[ends]]],
                "means": hazard[ends, None],
            }
        )
    sums = []
    for knot in range(piece.max() + 1):
        expected = likelihood.weighted_expected(factor * (piece <= knot)).astype(features.dtype)
        sums.append(sparse.csr_array((expected, (cox.strata, np.arange(len(cox))))) @ features)
    sizes = np.bincount(cox.strata[cox.outcome.first_rows()], minlength=len(segments))
    for stratum, segment in enumerate(segments):
        is_large = sizes[stratum] >= _EVENTS_PER_KNOT
        total = np.array(sums)[: len(segment["knots"]), stratum] * is_large
        segment["means"] = total / (segment["means"] + 1e-300)
    return segments
