"""Whether an omics view of new patients can be the assay that a scaler was fitted on.

Each patient is summed up in a few numbers, which are compared with the training patients' range.
The margins are wide enough for one subtype, or a cancer type that training lacked.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.views import EXPRESSION, assay_of
from sksurvomics.preprocessing._findings import (
    ADAPT,
    COHORT,
    GROUP,
    Finding,
    extremes,
    wild_patients,
)
from sksurvomics.preprocessing._moments import CLIP, Floats, Values
from sksurvomics.preprocessing._numeric import NumericScaler

_COLUMNS, _ROWS = 500, 1000  # at most, evenly spaced
_CHUNK = 64  # patients at a time
PANEL = 10  # features, below which one patient's values say little about the assay
_CALLS = 7  # distinct whole numbers, at most, in mutation or copy-number calls
_SHIFT = 0.35  # deviations; nearly all subtypes of one cancer stay below it

# For a scaler that does not know its training patients' range.
_WIDE_RANGES = {
    "distance": (0.0, 2.0),
    "level": (-1.0, 1.0),
    "spread": (0.6, 2.2),
    "blank": (0.0, 0.1),
    "zero": (0.0, 1.0),
}


def holds_calls(block: Values) -> bool:
    """Whether a view holds a few whole numbers, as mutation and copy-number calls do."""
    values = block[:: -(-len(block) // _ROWS), :: -(-block.shape[1] // _COLUMNS)]
    return _is_whole(values) and len(pd.unique(values[~np.isnan(values)])) <= _CALLS


def summarise(scaler: NumericScaler, block: Values, rows: NDArray[np.intp]) -> None:
    """Record on a scaler what the training patients in ``rows`` were like."""
    which = _some_columns(scaler)
    if len(rows) < COHORT or not len(which):
        return
    most = _ROWS // 4 if len(scaler.used) else _ROWS  # ranking is the slow step
    block = scaler.ranked(_rows(block, rows[:: -(-len(rows) // most)]))
    values = block[:, scaler.kept[which]]
    z = _z_scores(scaler, block, which)
    measures = zip(_WIDE_RANGES, _measures(scaler, values, z, which).T, strict=True)
    scaler.ranges = {name: extremes(measure, 0.01) for name, measure in measures}
    scaler.values = "calls" if holds_calls(values) else "whole" if _is_whole(values) else "decimal"
    scaler.n_patients = len(rows)
    # Correlated features add up to a more variable risk than their coefficients alone suggest.
    z = np.nan_to_num(z[:300, :: -(-len(which) // 100)])
    covariance = z.T @ z / len(z)
    variance = max(float(covariance.diagonal().mean()), 1e-12)
    squares = covariance[np.triu_indices(len(covariance), 1)] ** 2 - variance**2 / len(z)
    others = np.count_nonzero(scaler.gain) - 1
    scaler.risk_variance = (
        variance + others * max(squares.sum(), 0) / max(len(squares), 1) / variance
    )


class ViewCheck:
    """The comparison of new patients' view with what a scaler was fitted on.

    Parameters
    ----------
    scaler : NumericScaler
    view : str
    block : ndarray
        The view, ranked if the scaler ranks.
    rows : ndarray
        The patients who have the view.
    ids, features : Index
        Names of the block's rows and columns, for messages.
    """

    def __init__(
        self,
        scaler: NumericScaler,
        view: str,
        block: Values,
        rows: NDArray[np.intp],
        ids: pd.Index,
        features: pd.Index,
    ):
        self.scaler, self.subject, self.ids = scaler, f"View {view!r}", ids[rows]
        self.ranges = scaler.ranges or _WIDE_RANGES
        self.is_expression = assay_of(view) in EXPRESSION and scaler.values != "calls"
        self.is_genome = assay_of(view) in ("cnv", "mutation")
        self.which = which = _some_columns(scaler)
        self.features = features[scaler.kept[which]]
        measures = np.empty((len(rows) if len(which) else 0, len(_WIDE_RANGES)))
        # Every patient is summed up, and the values of an evenly spaced sample are kept.
        sampled = np.arange(0, len(measures), -(-len(rows) // _ROWS) or 1)
        self.values, self.z = np.empty((2, len(sampled), len(which)), dtype=np.float32)
        for start in range(0, len(measures), _CHUNK):
            part = _rows(block, rows[start : start + _CHUNK])
            values, z = part[:, scaler.kept[which]], _z_scores(scaler, part, which)
            measures[start : start + _CHUNK] = _measures(scaler, values, z, which)
            here = (start <= sampled) & (sampled < start + _CHUNK)
            self.values[here], self.z[here] = (a[sampled[here] - start] for a in (values, z))
        self.patients = pd.DataFrame(measures, columns=list(_WIDE_RANGES))

    @property
    def distance(self) -> float:
        """How far the typical patient is from the training mean, in deviations."""
        return float(self.patients["distance"].median()) if len(self.patients) else np.inf

    def findings(self, allow_absent: bool = False) -> Iterator[Finding]:
        """Yield what is amiss."""
        if self.patients.empty:
            return
        absent = None if allow_absent else self._absent()
        if absent:
            yield absent
        if absent and absent.refused:
            return
        if cause := next(self._other_scale(), None):
            remedy = f"Give the values on the training scale, or use {ADAPT}."
            text = f"{self.subject} is not on the scale that the model was trained on: {cause}."
            yield Finding("scale", True, f"{text} {remedy}")
        elif finding := self._wild() or self._shift():
            yield finding

    def _absent(self) -> Finding | None:
        """Find features that are blank, or filled with zeros, for everyone."""
        usual = self.ranges["blank"][1]
        if len(self.patients) < GROUP:
            lacking = self.patients["blank"].to_numpy() > usual + 0.3
            cause = f"{self.patients['blank'].max():.0%} of the model's features are blank"
            panel = len(self.which) >= PANEL
            return wild_patients(lacking & panel, self.ids, self.subject, cause, "absent")
        # A few blanks can be imputed, but a false 0 passes for a measurement.
        kinds = [("blank", np.isnan(self.values).all(axis=0), usual, 0.1)]
        if self.is_expression:
            kinds.append(("0", (self.values == 0).all(axis=0), self.ranges["zero"][1], 0.03))
        for word, absent, usual, margin in kinds:
            refused = absent.mean() > 2 * usual + margin
            if refused or absent.mean() > usual:
                text = (
                    f"{self.subject} is {word} for every patient in {absent.mean():.0%} of the "
                    f"model's features, such as {listing(self.features[absent], 3)}. Add their "
                    f"values, or use {ADAPT}, which says how much of the model is left."
                )
                return Finding("absent", bool(refused), text)
        return None

    def _other_scale(self) -> Iterator[str]:
        """Yield the signs that the patients as a group were measured in another way."""
        values, trained = self.values, self.scaler.values
        if trained == "decimal" and values.size >= 100 and holds_calls(values) and values.any():
            yield "it holds a few whole numbers, like calls, where training had measurements"
        whole = _is_whole(values)
        changed = trained == ("decimal" if whole else "whole") and values.shape[1] >= 5 * PANEL
        # Rounding alone moves no patient beyond those of training.
        if changed and self.is_expression and self.distance > self._farthest() and values.any():
            kinds = ["whole numbers, like raw counts", "decimals"][:: 1 if whole else -1]
            yield "it holds {}, where training had {}".format(*kinds)
        if len(values) < GROUP:
            return
        distinct = (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) + 1
        if trained == "calls" and np.median(distinct) > 2 * _CALLS:
            yield "it holds measurements, where training had calls such as 0 and 1"
        typical, panel = self.patients.median(), len(self.which) >= PANEL
        if typical["distance"] > max(self._farthest() * 1.25, 1.5 if panel else 3):
            yield f"the typical value lies {_amount(typical['distance'])} from its training mean"
        if not panel:
            return
        low, high = self.ranges["level"]
        if not low - 0.6 <= typical["level"] <= high + 0.6:
            side = "higher" if typical["level"] > 0 else "lower"
            yield f"the values are {side} than in training by {_amount(abs(typical['level']))}"
        low, high = self.ranges["spread"]
        if typical["spread"] > high * 1.4 or (typical["spread"] < low / 1.4 and self._has_floor()):
            yield f"a patient's values spread {typical['spread']:.2g} times as widely as they did"
        if share := self._not_z_scores():
            yield f"training had z-scores, but here {share:.0%} of the features average far from 0"

    def _wild(self) -> Finding | None:
        """Find single patients who are much further out than any in training."""
        if len(self.which) < PANEL:
            return None
        patients, (low, high) = self.patients, self.ranges["level"]
        wild = patients["distance"] > np.clip(self._farthest() * 1.3, 3.2, 3.8)
        wild |= ~patients["level"].between(low - 2.5, high + 2.5)
        if self._profile_dominates():
            low, high = self.ranges["spread"]
            margin = 1.2 + 2 / np.sqrt(len(self.which))
            wild |= ~patients["spread"].between(low / margin, high * margin)
        if self.is_genome:  # one genome can be far quieter, or wilder, than all the others
            wild = patients["distance"] > 3.8
        cause = "the values seem to be on another scale, such as logged for unlogged"
        finding = wild_patients(wild.to_numpy(), self.ids, self.subject, cause)
        # One row of zeros is a sample without reads, or a baseline for explanations.
        if finding and len(patients) == 1 and not self.values.any():
            return Finding("patients", False, f"{self.subject} holds only zeros. Check the assay.")
        return finding

    def _shift(self) -> Finding | None:
        """Find a difference in the means that the patients' own variation does not explain.

        A subtype differs from the rest along the axes on which patients vary anyway. A platform or
        batch moves each feature in a way of its own.
        """
        z = self.z[:: -(-len(self.z) // 200)]
        if len(z) < COHORT or not self.is_expression:
            return None
        z = np.nan_to_num(z)
        least = _SHIFT + 3 / len(z)  # a few patients show only some of the axes
        variation = float(np.median(z.std(axis=0)))
        if np.mean(z.mean(axis=0) ** 2) > least**2 and (shift := self._off_the_axes(z)) > least:
            cause = f"differs from the training data by {_amount(shift)} per feature"
        elif 0 < variation < 0.4 or variation > 1.8:
            cause = f"varies {variation:.2g} times as much between patients as it did in training"
        else:
            return None
        text = (
            f"{self.subject} {cause}, as another batch, platform or cancer type would. For a "
            f"batch or platform, the predicted survival is off unless you use {ADAPT}."
        )
        return Finding("shift", False, text)

    def _off_the_axes(self, z: Values) -> float:
        """Return the typical mean z-score outside the patients' main axes, beyond chance."""
        axes = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)[2]
        axes = axes[: min(20, min(z.shape) // 4)]
        rest = z - z @ axes.T @ axes
        chance = rest.var(axis=0).mean() * (1 / len(z) + 1 / (self.scaler.n_patients or np.inf))
        return float(np.sqrt(max(np.mean(rest.mean(axis=0) ** 2) - chance, 0)))

    def _farthest(self) -> float:
        """Return the training patients' greatest distance, as new patients would have it."""
        return self.ranges["distance"][1] * (1 + 4 / (self.scaler.n_patients or np.inf))

    def _has_floor(self) -> bool:
        """Whether a patient's values must spread. A quiet genome's copy numbers need not."""
        return self.is_expression or (self._profile_dominates() and not self.is_genome)

    def _profile_dominates(self) -> bool:
        """Whether features differ more from each other than between patients."""
        mean, scale = self.scaler.mean_and_scale(self.which)
        return bool(mean.var() > 1.5 * np.mean(scale**2))

    def _not_z_scores(self) -> float:
        """Return the share of features whose mean no part of a table of z-scores can have."""
        mean, scale = self.scaler.mean_and_scale(self.which)
        standard = np.mean((np.abs(mean) < 0.2) & (np.abs(scale - 1) < 0.25)) > 0.9
        z = np.nan_to_num(self.z)
        if not standard or not self.scaler.n_patients or np.median(z.std(axis=0)) < 0.1:
            return 0.0
        # By Cantelli's inequality, a share f of a table has a mean z-score below √(1/f).
        bound = max(2.0, np.sqrt(self.scaler.n_patients / len(self.patients)))
        beyond = np.abs(z.mean(axis=0)) > bound
        return float(beyond.mean()) if beyond.sum() > max(2, 0.02 * len(beyond)) else 0.0


def _some_columns(scaler: NumericScaler) -> NDArray[np.intp]:
    used = np.flatnonzero(scaler.gain)
    return used[:: -(-len(used) // _COLUMNS) or 1]


def _rows(block: Values, rows: NDArray[np.intp]) -> Values:
    """Return some rows; without a copy if they are evenly spaced."""
    steps = np.unique(np.diff(rows))
    return block[rows[0] : rows[-1] + 1 : steps[0]] if len(steps) == 1 else block[rows]


def _z_scores(scaler: NumericScaler, block: Values, which: NDArray[np.intp]) -> Floats:
    mean, scale = scaler.mean_and_scale(which)
    z = scaler.logged(block, which)
    z -= mean
    z /= scale
    return z.clip(-CLIP, CLIP, out=z)


def _measures(scaler: NumericScaler, values: Values, z: Floats, which: NDArray[np.intp]) -> Floats:
    """Sum up each patient, in the order of the ranges. Capping keeps wild values from counting."""
    mean, scale = scaler.mean_and_scale(which)
    blank = np.isnan(z)
    known = np.maximum(z.shape[1] - blank.sum(axis=1), 1)
    z = np.where(blank, 0, z)
    distance, level = np.sqrt(np.einsum("ij,ij->i", z, z) / known), z.sum(axis=1) / known
    # A blank counts as a typical value, so that it makes no patient seem flat.
    z *= scale
    z += mean
    variance = z.var(axis=1) + (blank @ scale**2 / z.shape[1] if blank.any() else 0)
    spread = np.sqrt(variance / (mean.var() + np.mean(scale**2)))
    return np.column_stack([distance, level, spread, blank.mean(1), (values == 0).mean(1)])


def _is_whole(values: Values) -> bool:
    return not (values > np.floor(values)).any()


def _amount(deviations: float) -> str:
    capped = " or more" if deviations > 0.75 * CLIP else ""
    return f"{deviations:.1f} standard deviations{capped}"
