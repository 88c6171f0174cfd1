"""One fit of a list of terms: the centred views, and the posterior that the terms join."""

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from sksurvomics.core.views import CLINICAL, Views
from sksurvomics.cox import Block, Columns, Floats, PartialLikelihood, Posterior, posterior
from sksurvomics.heads._linear import Design
from sksurvomics.heads.terms._base import LinearTerm, Patients, Term

_MAX_COPY = 50_000_000  # cells; a larger omics view is centred as it is read
_SINGLE_PRECISION = 200_000  # cells; a larger float32 view is not promoted
N_AXES = 24  # principal axes that stand for a wide view


@dataclass
class TrainingView:
    """A view's columns as the solver reads them: ``Z = (x - mean) / scale``."""

    Z: Columns
    positions: NDArray[np.intp]
    mean: Floats
    scale: Floats
    size: float  # mean squared length of the row of a patient who has the view

    def term(self, kind: str, view: str, at: NDArray[np.intp] | slice, coef: Any) -> Term:
        """Return the term that has these coefficients on some columns of ``Z``."""
        return LinearTerm(kind, view, self.positions[at], coef / self.scale[at])


def _training_view(data: Views, view: str, weight: Floats) -> TrainingView:
    positions = data.positions[view]
    if len(data) * len(positions) > _MAX_COPY and view != CLINICAL:
        block, present = data.observed(view)
        present, scale = data.enough_patients(present), np.ones(len(positions))
        share = weight * present / max(float(weight @ present), 1e-300)
        mean = Columns(block, np.zeros(len(positions)), present).transposed_dot(share)
        Z = Columns(block, mean, present)
    else:
        design = Design(Views(data.X, {view: positions}), weight, False, True, _SINGLE_PRECISION)
        present, mean, scale = design.present[view], design.mean, design.scale
        Z = Columns(design.Z, present=present)
    size = Z.squares(weight).sum() / max(float(weight @ present), 1e-300)
    return TrainingView(Z, positions, mean, scale, size)


class Training:
    """The state that terms share while they are fitted, one after another.

    A term joins with a block, whose prior variance and coefficients are then learned, or with a
    share of the risk that it has estimated itself against ``posterior``.

    Attributes
    ----------
    views : dict of str to TrainingView
        The views that vary, with the clinical view last.
    mean : ndarray of shape (n_features,)
    terms : list of Term
    blocks : dict of Term to Block
    unfitted : dict of Term to Block
        The same, with a copy of each term from before it took its coefficients.
    other_variance : float
        The mean posterior variance that the terms without a block add to a risk.
    strong_variance : float
        The variance, over patients, of the risk that strong single features carry.
    prior_trust : dict of str to float
        By view, the posterior probability that a prior score is relevant.
    """

    def __init__(self, data: Views, cox: PartialLikelihood, max_iter: int):
        self.data, self.cox, self.max_iter = data, cox, max_iter
        self.views: dict[str, TrainingView] = {}
        self.mean = np.zeros(data.X.shape[1])
        for name in sorted(data.features, key=lambda view: view == CLINICAL):
            view = _training_view(data, name, cox.weight)
            self.mean[view.positions] = view.mean
            if view.size > 0:
                self.views[name] = view
        self.patients = Patients(data, self.mean)
        self.terms: list[Term] = []
        self.blocks: dict[Term, Block] = {}
        self.unfitted: dict[Term, Block] = {}
        self.n_iter, self.other_variance, self.strong_variance = 1, 0.0, 0.0
        self.prior_trust: dict[str, float] = {}
        self._posterior: Posterior | None = None
        self._changed = self._finished = False

    @property
    def omics(self) -> dict[str, TrainingView]:
        """The omics views that vary."""
        return {name: view for name, view in self.views.items() if name != CLINICAL}

    def add(self, term: Term, block: Block | None = None) -> None:
        """Add a term to the model, and any block of its to the solver."""
        self.terms.append(term)
        if block is not None:
            self.blocks[term] = self.unfitted[copy(term)] = block
            self._changed = True
            if self._posterior is not None:
                self._posterior.add(block)

    def release(self, block: Block, prior: tuple[float, float]) -> None:
        """Let a block whose variance was held learn it, under a gamma prior."""
        block.theta, block.prior = (prior[0] / prior[1]) ** 2, prior
        self._changed = True

    def shift(self, change: Floats, relearn: bool = True) -> None:
        """Add to the part of the risk that the solver takes as known."""
        assert self._posterior is not None
        self._posterior.offset = self._posterior.offset + change
        if np.std(change) <= 0.02:  # so little leaves the penalties and the Hessian as they are
            self._posterior.step(refresh=False)
        elif relearn:
            self._changed = True
        else:
            self._posterior.approach_mode()

    @property
    def posterior(self) -> Posterior:
        """The posterior of the terms so far, with their prior variances learned."""
        if self._posterior is None:
            self._posterior = posterior(list(self.blocks.values()), self.cox)
            self.n_iter = self._posterior.learn(self.max_iter)
        elif self._changed:
            self._posterior.learn(self.max_iter)
        self._changed = False
        return self._posterior

    def scores(self, view: TrainingView) -> tuple[Floats, Floats]:
        """Return each column's score against the residuals so far, and a bound on its variance."""
        likelihood, Z = self.cox.at(self.posterior.risk), view.Z
        return -Z.transposed_dot(likelihood.gradient), Z.squares(likelihood.expected) + 1e-12

    def finish(self) -> Floats:
        """Give each term its coefficients at the posterior mode, and return the risks."""
        if not self.blocks:
            return np.zeros(len(self.cox))
        if not self._finished:
            if not self.posterior.find_mode():
                warnings.warn(
                    "The Cox fit did not converge; a column may separate early from late events.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
            for term, coef in zip(self.blocks, self.posterior.coefs(), strict=True):
                term.keep(coef)
            self._finished = True
        return self.posterior.risk
