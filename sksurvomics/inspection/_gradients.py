"""Integrated gradients, by captum, through every step of a pipeline."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksurvomics.core.extras import require
from sksurvomics.core.views import RESERVED, STRATA, Features, as_index
from sksurvomics.heads import SurvivalHead
from sksurvomics.inspection._explained import (
    CHUNK_CELLS,
    ExplainedModel,
    Group,
    Matrix,
    Patients,
    Rows,
)
from sksurvomics.inspection._steps import Network, closed_form, is_columnwise, source_columns

if TYPE_CHECKING:
    from torch import Tensor

_STEPS = (8, 32, 128)  # tried in turn on each patient whose values do not yet add up
_TOLERANCE = 0.02  # of the output's standard deviation
_DIFFERENCE = 1e-2  # for slopes: large enough for float32, and small for a scaled feature


def obstacle(model: ExplainedModel) -> str | None:
    """Say why the output cannot be differentiated, or return None."""
    *middle, last = model.core
    for step in middle:
        if not (isinstance(step, Network) or is_columnwise(step)):
            return f"{type(step).__name__} has no gradient"
    if model.factor is None:
        known = isinstance(last, Network) or closed_form(last) is not None
    else:
        known = isinstance(last, Network)
    if not known:
        return f"{type(last).__name__} has no gradient"
    if any(model.view_of[j] >= 0 for j in model.labels):
        return "labels reach the network without ViewScaler to encode them"
    return None


class IntegratedGradients:
    """The midpoint rule along the line from each baseline to each patient.

    Parameters
    ----------
    model : ExplainedModel
    patients : Patients
    n_steps : int or None
        Points on each line. None adds points for a patient until the values add up.
    spread : float
        The standard deviation of the output.
    """

    def __init__(
        self, model: ExplainedModel, patients: Patients, n_steps: int | None, spread: float
    ):
        self.captum = require("captum.attr", "explain").IntegratedGradients(self._connected)
        self.torch = require("torch", "explain")
        self.model, self.patients = model, patients
        self.schedule = _STEPS if n_steps is None else (n_steps,)
        self.tolerance = _TOLERANCE * spread

    def attribute(self, group: Group) -> Iterator[tuple[Rows, Matrix]]:
        """Yield rows of attributions, averaged over the baselines."""
        for rows in self.model.chunks(group.rows):
            values = np.zeros((len(rows), len(group.varied)))
            change = self.patients.output[rows] - group.base_value
            todo = np.arange(len(rows))
            for n_steps in self.schedule:
                values[todo] = self._integrate(self.patients.matrix[rows[todo]], group, n_steps)
                todo = np.flatnonzero(np.abs(values.sum(axis=1) - change) > self.tolerance)
                if not len(todo):
                    break
            yield rows, values

    def _integrate(self, x: Matrix, group: Group, n_steps: int) -> Matrix:
        total = np.zeros(x.shape)
        if not group.varied.any():
            return total
        count, width = group.baselines.shape
        for pairs in self.model.chunks(np.arange(len(x) * count), copies=n_steps):
            patient, baseline = np.divmod(pairs, count)
            values = self.captum.attribute(
                self.torch.from_numpy(x[patient]).float(),
                self.torch.from_numpy(group.baselines[baseline]).float(),
                n_steps=n_steps,
                method="riemann_middle",
                internal_batch_size=None if n_steps * width <= CHUNK_CELLS else 64,
            )
            first = np.flatnonzero(np.diff(patient, prepend=-1))
            total[patient[first]] += np.add.reduceat(values.detach().numpy(), first, axis=0)
        return np.where(group.varied, total / count, 0)

    def _connected(self, x: "Tensor") -> "Tensor":
        """Keep ``x`` in the graph even for patients who lack every view that a network reads."""
        return self._forward(x) + 0 * x[:, 0].nan_to_num()

    def _forward(self, x: "Tensor") -> "Tensor":
        """Return a function with the gradient of the output; its value is never used."""
        *middle, last = self.model.core
        for step in middle:
            x = self._embed(step, x) if isinstance(step, Network) else self._columnwise(step, x)
        if self.model.factor is not None:
            return _latent(last, x)[:, self.model.factor]
        if (head := closed_form(last)) is None:
            factor = last.recalibration_slope_ if isinstance(last, SurvivalHead) else 1
            return factor * last.forward(*_network_input(last, x))
        slope = np.nan_to_num(np.array(head.risk_gradient(_table(last, x)), dtype=np.float32))
        return (x * self.torch.from_numpy(slope)).nansum(dim=1)

    def _embed(self, step: BaseEstimator, x: "Tensor") -> "Tensor":
        passed = [x[:, step.views_[view]] for view in RESERVED if view in step.views_]
        return self.torch.cat([_latent(step, x), *passed], dim=1)

    def _columnwise(self, step: BaseEstimator, x: "Tensor") -> "Tensor":
        """Run a step that follows a network, with each column's slope by central differences."""
        value, above, below = (
            self.torch.from_numpy(np.array(step.transform(_table(step, x + h)), dtype=np.float32))
            for h in (0, _DIFFERENCE, -_DIFFERENCE)
        )
        slope = ((above - below) / (2 * _DIFFERENCE)).nan_to_num()
        return value + slope * (x - x.detach()).nan_to_num()[:, source_columns(step)]


def _latent(step: BaseEstimator, x: "Tensor") -> "Tensor":
    forward = cast(Any, step).forward_latent if isinstance(step, SurvivalHead) else step.forward
    return forward(*_network_input(step, x))


def _network_input(
    step: BaseEstimator, x: "Tensor"
) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
    skipped = (STRATA,) if isinstance(step, SurvivalHead) else RESERVED
    views = {v: x[:, as_index(where)] for v, where in step.views_.items() if v not in skipped}
    return views, {view: ~block[:, 0].isnan() for view, block in views.items()}


def _table(step: BaseEstimator, x: "Tensor") -> Features:
    values, names = x.detach().numpy(), getattr(step, "feature_names_in_", None)
    return values if names is None else pd.DataFrame(values, columns=names, copy=False)
