"""A treatment's average effect, and the features that modify it."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Columns, Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import LinearTerm, Patients, Term
from sksurvomics.heads.terms._interaction import Interaction
from sksurvomics.heads.terms._linear import RIDGE, add_ridges, add_strong_features
from sksurvomics.heads.terms._spline import add_spline
from sksurvomics.heads.terms._training import Training, TrainingView

_HELD = 1e-4


class Modifier(Interaction):
    """A term ``(x - mean)[columns] @ coef`` times the centred arm: a change in the hazard ratio."""

    kind = "modifier"

    def __init__(self, view: str, columns: NDArray[np.intp], coef: Floats, arm: int):
        self.views, self.columns = [view, CLINICAL], [columns, np.array([arm])]
        self.loadings = [coef[:, None], np.ones((1, 1))]
        self.coef, self.mean = np.ones((1, 1)), 0.0

    def keep(self, coef: Floats) -> None:
        self.loadings = [self.loadings[0] * coef[:, None], self.loadings[1]]

    def along(self, axes: Floats) -> Term:
        term = copy(self)
        term.loadings = [self.loadings[0] * axes, self.loadings[1]]
        return term

    def features(self, patients: Patients) -> Floats:
        return np.multiply(*self._sides(patients))


@dataclass
class _TimesArm(TrainingView):
    """A view's columns, each multiplied by the arm."""

    view: str
    arm: int
    step: float  # between the two arms' values in that column

    def term(self, kind: str, view: str, at: NDArray[np.intp] | slice, coef: Any) -> Term:
        coef = coef / self.scale[at] / self.step
        return Modifier(self.view, self.positions[at], coef, self.arm)


def add_treatment(training: Training, arm: int) -> None:
    """Add the ridges, the effect of the clinical column at position ``arm``, and its modifiers.

    The average effect is hardly shrunk. Each view may change it. Strong features come first, as a
    ridge would spread one feature's effect over the others; the ridge then takes what is left.
    """
    add_ridges(training)
    values = training.patients.values(CLINICAL, np.array([arm]))
    step, weight = float(np.ptp(values)), training.cox.weight
    average = LinearTerm("treatment", CLINICAL, np.array([arm]), np.array([1 / step]))
    training.add(average, Block(Columns(values / step), 1.0, _priors.TREATMENT_VARIANCE, None))
    products: dict[str, TrainingView] = {}
    ridges: dict[str, Block] = {}
    for name, view in training.views.items():
        others = np.flatnonzero(view.positions != arm)
        if not (Z := view.Z.take(others)).any():
            continue
        columns = Columns(Z * (values / step).astype(Z.dtype), present=view.Z.present)
        size = float(columns.squares(weight).sum() / (weight @ view.Z.present))
        parts = view.positions[others], view.mean[others], view.scale[others]
        products[name] = _TimesArm(columns, *parts, size, name, arm, step)
        # It is held at 0 for now, so that the solver is chosen for all the columns.
        ridges[name] = Block(columns, size, _HELD, None)
        training.add(products[name].term(RIDGE, name, slice(None), 1), ridges[name])
    add_spline(training)
    add_strong_features(training)
    # The data can tell whether a few clinical columns modify anything, and hardly for a wide view.
    if (block := ridges.pop(CLINICAL, None)) is not None:
        scaled = block.Z.take() / np.sqrt(block.size)
        evidence = training.posterior.log_bayes_factor(scaled, _priors.MODIFIER_VARIANCES)
        if evidence + np.log(_priors.CLINICAL_MODIFIER_ODDS) > 0:
            training.release(block, _priors.MODIFIER_GAMMA)
    add_strong_features(training, products, _priors.MODIFIER_ODDS)
    for block in ridges.values():
        training.release(block, _priors.MODIFIER_GAMMA)
