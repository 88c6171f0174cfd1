"""The three ways to attribute an output: in closed form, by integrated gradients, and by sampling.

Each has ``attribute(x, change, group)``, which divides the ``change`` in output from a group's
baselines to some of its patients ``x`` among the columns.
"""

from math import ceil
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.extras import require
from sksurvomics.core.views import RESERVED, STRATA, Features, as_index
from sksurvomics.heads import SurvivalHead
from sksurvomics.inspection._steps import (
    CHUNK_CELLS,
    ExplainedModel,
    Group,
    Matrix,
    Network,
    Rows,
    closed_form,
    is_columnwise,
    source_columns,
)

if TYPE_CHECKING:
    from torch import Tensor

_STEPS = (8, 32, 128)  # tried in turn on each patient whose values do not yet add up
_TOLERANCE = 0.02  # of the output's standard deviation
_DIFFERENCE = 1e-2  # for slopes: large enough for float32, and small for a scaled feature
_PROBES = (2, 16)  # the least and the most baselines on which each column is tried
_PROBE_CELLS = 2**30  # trying every column once takes their number squared
_PERMUTATIONS = 8  # at least, over all baselines
_CHEAP_PLAYERS = 32  # fewer players get more permutations for the same cost


def choose(method: str, model: ExplainedModel) -> str:
    """Return the method that was asked for if it applies, or for ``"auto"`` the first that does."""
    first, *rest = model.core
    is_exact = not rest and model.factor is None and closed_form(first) is not None
    obstacles = {
        "exact": "" if is_exact else f"{type(first).__name__} is not a linear or quadratic head",
        "integrated_gradients": _why_no_gradient(model),
        "shap": "",
    }
    if method == "auto":
        return next(name for name, obstacle in obstacles.items() if not obstacle)
    if obstacles[method]:
        raise ValueError(f"method={method!r} does not apply: {obstacles[method]}. Use 'auto'.")
    return method


def _why_no_gradient(model: ExplainedModel) -> str:
    *middle, last = model.core
    for step in middle:
        if not (isinstance(step, Network) or is_columnwise(step)):
            return f"{type(step).__name__} has no gradient"
    if not (isinstance(last, Network) or (model.factor is None and closed_form(last))):
        return f"{type(last).__name__} has no gradient"
    if any(model.view_of[j] >= 0 for j in model.labels):
        return "labels reach the network without ViewScaler to encode them"
    return ""


class Exact:
    """Shapley values in closed form, which the head itself works out."""

    def __init__(self, model: ExplainedModel):
        self.model, self.head = model, cast(Any, closed_form(model.core[0]))

    def attribute(self, x: Matrix, change: Matrix, group: Group) -> Matrix:
        """Return attributions, averaged over the baselines."""
        values = self.head.attribute(self.model.decode(x), self.model.decode(group.baselines))
        constant = np.ptp(group.baselines, axis=0) == 0
        values[constant & (x == group.baselines[0])] = 0  # not even rounding error
        return values


class IntegratedGradients:
    """The midpoint rule along the line from each baseline to each patient.

    Parameters
    ----------
    model : ExplainedModel
    n_steps : int or None
        Points on each line. None adds points for a patient until the values add up.
    spread : float
        The standard deviation of the output.
    """

    def __init__(self, model: ExplainedModel, n_steps: int | None, spread: float):
        if n_steps == 1:
            raise ValueError("Integrated gradients need n_steps of 2 or more.")
        self.captum = require("captum.attr", "explain").IntegratedGradients(self._connected)
        self.torch = require("torch", "explain")
        self.model, self.tolerance = model, _TOLERANCE * spread
        self.schedule = _STEPS if n_steps is None else (n_steps,)

    def attribute(self, x: Matrix, change: Matrix, group: Group) -> Matrix:
        """Return attributions, averaged over the baselines."""
        values, todo = np.zeros(x.shape), np.arange(len(x))
        for n_steps in self.schedule:
            values[todo] = self._integrate(x[todo], group, n_steps)
            todo = np.flatnonzero(np.abs(values.sum(axis=1) - change) > self.tolerance)
        return values

    def _integrate(self, x: Matrix, group: Group, n_steps: int) -> Matrix:
        total = np.zeros(x.shape)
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


class SampledShap:
    """Shapley values of the game in which absent features take a baseline's values.

    Shapley values divide a result among "players", and a permutation costs two predictions for
    each. So in a wide table only the most influential features are players, and the rest of each
    view is one.

    Parameters
    ----------
    model : ExplainedModel
    patients : ndarray of shape (n_patients, n_columns)
    probes : ndarray of shape (n_probes, n_columns)
        Baselines on which to find the influential features.
    max_features : int
        How many of the user's columns are players of their own.
    n_permutations : int or None
        For each baseline. Each is walked forwards and backwards.
    seed : int
    """

    def __init__(
        self,
        model: ExplainedModel,
        patients: Matrix,
        probes: Matrix,
        max_features: int,
        n_permutations: int | None,
        seed: int,
    ):
        self.shap = require("shap", "explain")
        self.model, self.n_permutations, self.seed = model, n_permutations, seed
        sources, free = model.sources, model.view_of >= 0
        self.slope: Matrix = np.ones(len(sources))
        alone = free
        if len(np.unique(sources[free])) > max_features:
            self.slope, influence = self._screen(patients, probes)
            by_source = np.bincount(sources[free], influence[free])
            best = np.argsort(-by_source, kind="stable")[:max_features]
            alone = np.isin(sources, best[by_source[best] > 0])
        # The indicators of one category are one player, so no impossible patient is made.
        self.player = np.where(alone, sources, -1 - model.view_of)

    def attribute(self, x: Matrix, change: Matrix, group: Group) -> Matrix:
        """Return attributions, averaged over the baselines."""
        values, columns = np.zeros(x.shape), np.flatnonzero(group.varied)
        player = np.unique(self.player[columns], return_inverse=True)[1]
        for k, baseline in enumerate(group.baselines):
            credit = self._play(x, group, k, player)
            step = np.nan_to_num(x[:, columns] - baseline[columns], nan=1).astype(np.float64)
            values[:, columns] += _share(credit, player, step, self.slope[columns])
        return values / len(group.baselines)

    def _play(self, x: Matrix, group: Group, k: int, player: Rows) -> Matrix:
        """Return patients × players, for baseline k. The patients are the outputs of one game."""
        baseline, n_players = group.baselines[k], int(player.max()) + 1

        def game(coalitions: NDArray[np.bool_]) -> Matrix:
            outputs = []
            for part in self.model.chunks(np.arange(len(coalitions)), copies=len(x)):
                own = np.zeros((len(part), 1, len(baseline)), dtype=bool)
                own[:, 0, group.varied] = coalitions[part][:, player]
                mixed = np.where(own, x, baseline).reshape(-1, len(baseline))
                outputs.append(self.model.output(mixed).reshape(len(part), len(x)))
            return np.concatenate(outputs)

        usual = ceil(_PERMUTATIONS / len(group.baselines)) * max(1, _CHEAP_PLAYERS // n_players)
        walk = 2 * n_players + 1
        state = np.random.get_state()  # shap seeds NumPy's global generator, and draws from it
        try:
            explainer = self.shap.PermutationExplainer(
                game, lambda mask, _: (mask[None].copy(),), seed=(self.seed + k) % 2**32
            )
            result = explainer(
                np.ones((1, n_players)),
                max_evals=walk * (self.n_permutations or usual),
                batch_size=walk,
                silent=True,
            )
        finally:
            np.random.set_state(state)
        return result.values.reshape(n_players, len(x)).T

    def _screen(self, matrix: Matrix, probes: Matrix) -> tuple[Matrix, Matrix]:
        """Return each column's slope and influence, by setting it alone to its farthest value."""
        model = self.model
        low = np.fmin(np.fmin.reduce(matrix), np.fmin.reduce(probes))
        high = np.fmax(np.fmax.reduce(matrix), np.fmax.reduce(probes))
        columns = np.flatnonzero((model.view_of >= 0) & (high > low))
        count = min(len(probes), int(np.clip(_PROBE_CELLS // len(low) ** 2, *_PROBES)))
        slopes = np.zeros((count, len(low)))
        chosen = ((np.arange(count) + 0.5) * len(probes) / count).astype(np.intp)
        for slope, probe in zip(slopes, probes[chosen], strict=True):
            far = np.where(probe - low > high - probe, low, high)
            before = model.output(probe[None])
            for part in model.chunks(columns):
                moved = np.repeat(probe[None], len(part), axis=0)
                moved[np.arange(len(part)), part] = far[part]
                slope[part] = (model.output(moved) - before) / (far - probe)[part]
        slopes = np.nan_to_num(slopes)
        centre = np.nan_to_num(probes).mean(axis=0)
        parts = model.chunks(np.arange(len(matrix)))
        distance = sum(np.nansum(np.abs(matrix[part] - centre), axis=0) for part in parts)
        influence = np.abs(slopes).mean(axis=0) * distance
        influence[list(model.labels)] = np.inf  # labels have no slope to share credit by
        return slopes.mean(axis=0), influence


def _share(credit: Matrix, player: Rows, step: Matrix, slope: Matrix) -> Matrix:
    """Divide each player's credit among its columns.

    A column gets its first-order effect, and a part of the remainder in proportion to the size
    of that effect; or in proportion to its step, if none of the player's columns has an effect.
    """
    values = credit[:, player]
    for shared in np.flatnonzero(np.bincount(player) > 1):
        mine = np.flatnonzero(player == shared)
        effect = step[:, mine] * slope[mine]
        weight = np.abs(np.where(effect.any(axis=1, keepdims=True), effect, step[:, mine]))
        weight /= np.maximum(weight.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        values[:, mine] = effect + weight * (credit[:, shared] - effect.sum(axis=1))[:, None]
    return values
