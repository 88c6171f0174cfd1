"""A short signature: a few features that reproduce a full model's risk."""

from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.checks import check_count
from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.prior import Prior
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    SEPARATOR,
    Features,
    Views,
    assay_of,
    parse_views,
    split_name,
)
from sksurvomics.cox import Floats, PartialLikelihood, dot, training_data
from sksurvomics.heads._base import PipelineHead
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._linear import Design
from sksurvomics.heads.adaptive_cox import AdaptiveCox
from sksurvomics.preprocessing import MatchFeatures, ViewScaler

# Ridge penalties of the projection, per patient. A strong one favours several genes that carry the
# same signal, whose mean holds up on another platform. Calls and clinical columns get next to none.
_OMICS_RIDGE, _LEAST_RIDGE = 2.0, 1e-4
# That sequencing depth changes no risk is a nudge while features are chosen, and then a constraint.
_CONSTRAINT = 100.0
_ENOUGH = 0.75  # of what any genes could explain, for those with enough reads to stand in for them
_WIDEST_CALLS = 4  # whole numbers within this range are calls, as GISTIC's −2 to 2 are


class FixedCox(ClosedFormHead):
    """A linear risk with given coefficients. ``fit`` finds only its centre and baseline hazard.

    Parameters
    ----------
    coef : ndarray of shape (n_features,)
        Log hazard ratios per unit of the input.
    prior : Prior, optional
        The prior that the coefficients owe something to, which may rule some patients out.
    """

    def __init__(self, coef: Floats, prior: Prior | None = None):
        self.coef = coef
        self.prior = prior

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        design = Design(data, cox.weight, standardize=False, clinical_scale=False)
        return self._store(design, self.coef[design.positions])


@dataclass(eq=False, repr=False)
class SignatureCox(PipelineHead):
    """A Cox model of at most ``n_features`` omics features, plus the clinical columns.

    It first fits a linear :class:`AdaptiveCox` to every feature. Features are then chosen one by
    one to reproduce that model's risk, which is far less noisy than the outcome. The choice is made
    inside ``fit``, so cross-validation scores it honestly. It scales the features itself, each on
    its own: give it raw values. New patients need only the chosen features. The weights of raw
    counts balance one another, so that sequencing depth cancels out of the risk. Genes with counts
    near 0, where it would not, are passed over.

    Parameters
    ----------
    n_features : int, default=20
        The most omics features, over all views.
    prior : Prior, optional
        Scores from other cohorts, for the full model.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    features_ : list of str
        The chosen columns, in the order of their choice. :func:`formula` gives their weights.
    fidelity_ : float
        The share of the full model's omics risk, beyond the clinical columns, that they reproduce
        in the training patients.
    prior_trust_ : dict of str to float
        For each view that ``prior`` speaks of, the probability that it applies to these patients.
    pipeline_ : Pipeline
        What predicts: it picks out those columns, scales them, and weighs them.

    References
    ----------
    Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems:
    prediction and feature selection. Electronic Journal of Statistics 14:2155.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> model = SignatureCox(5).fit(X, y)
    >>> model.predict(X[[*model.features_, *X.filter(like="clinical__")]]).shape
    (200,)
    """

    n_features: int = 20
    _: KW_ONLY
    prior: Prior | None = None
    ties: str = "efron"
    views: Mapping[str, Any] | None = None

    _parameter_constraints = {
        "n_features": [COUNT],
        "prior": [Prior, None],
        "ties": [TIES],
        "views": [Mapping, None],
    }

    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> "SignatureCox":
        """Fit the full model, choose the features, and estimate their weights and the baseline.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Raw values, in columns named ``view__feature``.
        y : structured array or DataFrame
            Event indicator, time and any entry time.
        sample_weight : array of shape (n_patients,), optional
            Sampling weights.

        Returns
        -------
        self
        """
        (fitted,) = self.fit_sizes(X, y, [self.n_features], sample_weight)
        self.__dict__.update(vars(fitted))
        return self

    def fit_sizes(
        self, X: Features, y: Target, sizes: list[int], sample_weight: ArrayLike | None = None
    ) -> list["SignatureCox"]:
        """Return a fitted copy for each number of features, from one fit of the full model."""
        for size in sizes:
            check_count(size, "n_features")
        data, cox = training_data(self._start_fit(X), y, sample_weight, self.ties)
        X, outcome = self._named(data), cox.outcome
        full = AdaptiveCox(
            bends=False, interactions=False, time_varying=False, prior=self.prior, ties=self.ties
        )
        scaled: pd.DataFrame = ViewScaler().fit_transform(X)
        risk = full.fit(scaled, outcome).predict(scaled)

        scaler, calls = ViewScaler(per_feature=True), _calls(parse_views(X))
        scaled, sequenced = scaler.fit_transform(X), _sequenced_views(data)
        depth, thin = _depth_effects(scaler, sequenced)
        projection = _Projection(scaled, calls, risk, outcome, depth)
        order, explained = projection.choose(max(sizes), barred=thin)
        if thin.any() and explained < _ENOUGH * projection.choose(max(sizes))[1]:
            raise ValueError(
                "The genes that carry the signal have raw counts so near 0 that sequencing depth "
                "would move a signature's risks. Normalise them first, as counts per million."
            )
        reserved = [column for column in X.columns if split_name(column)[0] in RESERVED]
        if not len(order) and CLINICAL not in data.positions:  # nothing varies
            reserved.append(X.columns[data.positions[data.omics[0]][0]])

        signatures = [copy(self) for _ in sizes]
        for signature, size in zip(signatures, sizes, strict=True):
            signature.n_features, signature.prior_trust_ = size, full.prior_trust_
            signature.features_ = scaled.columns[order[:size]].tolist()
            select = MatchFeatures([*signature.features_, *reserved])
            selected, scaler = select.fit_transform(X), ViewScaler(per_feature=True)
            own = scaler.fit_transform(selected)
            depth = _CONSTRAINT * _depth_effects(scaler, sequenced)[0]
            coef, signature.fidelity_ = _Projection(own, calls, risk, outcome, depth).solve()
            head = FixedCox(coef, self.prior).fit(own, outcome)
            signature.pipeline_ = Pipeline([("select", select), ("scale", scaler), ("cox", head)])
        return signatures

    def _stands_for(self) -> Pipeline | None:
        return super()._stands_for() if self._keeps_names else None

    @property
    def _keeps_names(self) -> bool:
        return self.views is None and hasattr(self, "feature_names_in_")

    def _input(self, X: Features) -> pd.DataFrame:
        check_is_fitted(self)
        named = self._keeps_names and isinstance(X, pd.DataFrame)
        return X if named else self._named(match_views(self, X))

    def _named(self, data: Views) -> pd.DataFrame:
        """Return the table as a frame whose column names say the views."""
        if self._keeps_names:
            return data.X if data.is_frame else pd.DataFrame(data.X, columns=self.feature_names_in_)
        frames = [data.frame(view).add_prefix(view + SEPARATOR) for view in data.positions]
        order = np.argsort(np.concatenate([*data.positions.values()]))
        return pd.concat(frames, axis=1).iloc[:, order]


def _calls(data: Views) -> list[str]:
    """Name the omics columns that hold calls: of mutations, fusions or copy numbers."""
    names: list[str] = []
    for view in data.omics:
        block = data.raw(view)
        few = np.fmax.reduce(block) - np.fmin.reduce(block) <= _WIDEST_CALLS
        few[few] = ~(block[:20, few] % 1 > 0).any(axis=0)  # which rules out most at little cost
        few[few] = ~(block[:, few] % 1 > 0).any(axis=0)
        names += data.names(view)[few].tolist()
    return names


def _sequenced_views(data: Views) -> list[str]:
    """Name the views whose raw counts, if they hold any, would rise with sequencing depth."""
    return [
        view
        for view in data.omics
        if len(data.positions[view]) >= (10 if assay_of(view) in ("rna", "mirna") else 100)
    ]


def _depth_effects(scaler: ViewScaler, views: list[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """Return how the scaled columns rise with log sequencing depth, in each cohort's raw counts.

    Also say which columns have too few reads for that to hold.
    """
    sources = scaler.source_columns()
    effects, thin = np.zeros((0, len(sources))), np.zeros(len(sources), dtype=bool)
    for view in (view for view in views if view in scaler.scalers_):
        at = np.isin(sources, scaler.views_[view])
        for own in scaler.scalers_[view].values():
            if own.counts:
                effects = np.vstack([effects, np.zeros(len(sources))])
                effects[-1, at] = own.gain
                thin[at] |= ~own.well_covered & (own.gain > 0)
            elif assay_of(view) in ("rna", "mirna") and own.profile and own.centre.min() >= 0:
                thin[at] |= own.profile["values"] == "whole"  # so low as to pass for percentages
    return effects, thin


class _Projection:
    """The ridge regression of a risk on scaled columns, within strata.

    Each row of ``neutral`` is a change in the columns that should leave the risk as it is.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        calls: list[str],
        risk: Floats,
        outcome: Outcome,
        neutral: Floats,
    ):
        self._design = design = Design(
            parse_views(X), outcome.weight, False, False, single_from=10**6
        )
        share = outcome.weight / outcome.weight.sum()
        self._Z, self._risk = design.Z, risk.copy()
        # A difference between strata goes into their baselines, so it need not be reproduced.
        members = sparse.csr_array((share, (outcome.strata, np.arange(len(share)))))
        members = (members / np.maximum(members.sum(axis=1), 1e-300)[:, None]).tocsr()
        for values in self._Z, self._risk[:, None]:
            values -= (members @ values).astype(values.dtype)[outcome.strata]
            values *= np.sqrt(share)[:, None]
        self._clinical = np.zeros(self._Z.shape[1], dtype=bool)
        self._clinical[design.slices.get(CLINICAL, slice(0))] = True
        self._shrunk = ~self._clinical & ~X.columns[design.positions].isin(calls)
        # A feature that is mostly constant has little variance, and the whole ridge would crush it.
        variance = np.minimum(2 * np.einsum("ij,ij->j", self._Z, self._Z), 1)
        self._penalty = np.maximum(self._shrunk * _OMICS_RIDGE * variance, _LEAST_RIDGE)
        if len(neutral):
            self._Z = np.vstack([self._Z, neutral.astype(self._Z.dtype)[:, design.positions]])
            self._risk = np.append(self._risk, np.zeros(len(neutral)))

    def choose(
        self, count: int, barred: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.intp], float]:
        """Add omics columns to the clinical ones, each time the one that lowers the loss most.

        Also return how much they lower it in all.
        """
        Z, free, explained = self._Z, ~self._clinical, 0.0
        if barred is not None:
            free &= ~barred[self._design.positions]
        # The ridge lets a gene remove a third of what it could. A call competes on those terms.
        worth = np.where(self._shrunk, 1, 1 / (1 + _OMICS_RIDGE))
        score, left = dot(Z.T, self._risk), np.einsum("ij,ij->j", Z, Z) + self._penalty
        waiting, chosen = np.flatnonzero(self._clinical).tolist(), list[int]()
        factor = np.zeros((0, Z.shape[1]))  # the rows so far of a pivoted Cholesky factor
        while len(chosen) < count:
            if waiting:
                j = waiting.pop()
            else:
                gain = np.where(free, worth * score**2 / np.maximum(left, _LEAST_RIDGE), 0)
                if gain[j := int(gain.argmax())] <= 1e-12:
                    break
                free[j] = False
                chosen.append(j)
                explained += gain[j]
            row = (dot(Z.T, Z[:, j]) - factor[:, j] @ factor) / np.sqrt(left[j])
            score, left = score - row * score[j] / np.sqrt(left[j]), left - row**2
            factor = np.vstack([factor, row])
        return self._design.positions[chosen], explained

    def solve(self) -> tuple[Floats, float]:
        """Return every column's coefficient, and the share of the omics risk that is reproduced."""
        coef, free = self._ridge(np.ones_like(self._shrunk)), self._ridge(~self._shrunk)
        # The penalty spreads the weight over correlated features, but must not shrink their sum.
        shrunk, rest = self._Z @ (coef - free), self._risk - self._Z @ free
        coef = free + (coef - free) * (shrunk @ rest) / (shrunk @ shrunk + 1e-300)
        missed, omics = (self._risk - self._Z @ c for c in (coef, self._ridge(self._clinical)))
        fidelity = (omics @ omics - missed @ missed) / (omics @ omics + 1e-300)
        return self._design.to_input(coef), float(fidelity)

    def _ridge(self, columns: NDArray[np.bool_]) -> Floats:
        Z, coef = self._Z[:, columns].astype(np.float64), np.zeros(len(columns))
        coef[columns] = np.linalg.solve(Z.T @ Z + np.diag(self._penalty[columns]), Z.T @ self._risk)
        return coef
