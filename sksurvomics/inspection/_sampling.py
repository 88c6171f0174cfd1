"""Sampled Shapley values, by shap's permutation explainer, for any model.

Shapley values divide a result among "players", and a permutation costs two predictions for each.
So in a wide table only the most influential features are players, and the rest of each view is one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.extras import require
from sksurvomics.inspection._explained import ExplainedModel, Group, Matrix, Patients, Rows

_PROBES = (2, 16)  # the least and the most baselines on which each column is tried
_PROBE_CELLS = 2**30  # trying every column once takes their number squared
_PERMUTATIONS = 8  # at least, over all baselines
_CHEAP_PLAYERS = 32  # fewer players get more permutations for the same cost


class SampledShap:
    """Shapley values of the game in which absent features take a baseline's values.

    Parameters
    ----------
    model : ExplainedModel
    patients : Patients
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
        patients: Patients,
        probes: Matrix,
        max_features: int,
        n_permutations: int | None,
        seed: int,
    ):
        self.shap = require("shap", "explain")
        self.model, self.patients = model, patients
        self.n_permutations, self.seed = n_permutations, seed
        sources, free = model.sources, model.view_of >= 0
        self.slope: Matrix = np.ones(len(sources))
        alone = free
        if len(np.unique(sources[free])) > max_features:
            self.slope, influence = self._screen(probes)
            by_source = np.bincount(sources[free], influence[free])
            best = np.argsort(-by_source, kind="stable")[:max_features]
            alone = np.isin(sources, best[by_source[best] > 0])
        # The indicators of one category are one player, so no impossible patient is made.
        self.player = np.where(alone, sources, -1 - model.view_of)

    def attribute(self, group: Group) -> Iterator[tuple[Rows, Matrix]]:
        """Yield rows of attributions, averaged over the baselines."""
        columns = np.flatnonzero(group.varied)
        names, player = np.unique(self.player[columns], return_inverse=True)
        for rows in self.model.chunks(group.rows):
            x = self.patients.matrix[rows]
            values = np.zeros(x.shape)
            for k, baseline in enumerate(group.baselines if len(names) else []):
                credit = self._play(x, baseline, columns, player, k, len(group.baselines))
                step = np.nan_to_num(x[:, columns] - baseline[columns], nan=1).astype(np.float64)
                values[:, columns] += _share(credit, player, step, self.slope[columns])
            yield rows, values / len(group.baselines)

    def _play(
        self, x: Matrix, baseline: Matrix, columns: Rows, player: Rows, k: int, n_baselines: int
    ) -> Matrix:
        """Return patients × players. The patients are the outputs of one shared game."""
        n_players = int(player.max()) + 1

        def game(coalitions: NDArray[np.bool_]) -> Matrix:
            outputs = []
            for part in self.model.chunks(np.arange(len(coalitions)), copies=len(x)):
                own = np.zeros((len(part), 1, len(baseline)), dtype=bool)
                own[:, 0, columns] = coalitions[part][:, player]
                mixed = np.where(own, x, baseline).reshape(-1, len(baseline))
                outputs.append(self.model.output(mixed).reshape(len(part), len(x)))
            return np.concatenate(outputs)

        usual = -(-_PERMUTATIONS // n_baselines) * max(1, _CHEAP_PLAYERS // n_players)
        walk = 2 * n_players + 1
        with _own_random_state():
            explainer = self.shap.PermutationExplainer(
                game, lambda mask, _: (mask[None].copy(),), seed=(self.seed + k) % 2**32
            )
            result = explainer(
                np.ones((1, n_players)),
                max_evals=walk * (self.n_permutations or usual),
                batch_size=walk,
                silent=True,
            )
        return result.values.reshape(n_players, len(x)).T

    def _screen(self, probes: Matrix) -> tuple[Matrix, Matrix]:
        """Return each column's slope and influence, by setting it alone to its farthest value."""
        matrix, model = self.patients.matrix, self.model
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


@contextmanager
def _own_random_state() -> Iterator[None]:
    """Restore NumPy's global generator, which shap seeds and draws from."""
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)
