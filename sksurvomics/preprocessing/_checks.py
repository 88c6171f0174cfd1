"""Whether new patients can have been measured as the training patients were.

Each patient's omics view is summed up in a few numbers, which are compared with the training
patients'. The margins are wide enough for one subtype, or a cancer type that training lacked.
"""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.views import EXPRESSION, any_known, as_index, assay_of
from sksurvomics.cox import Floats
from sksurvomics.preprocessing._numeric import (
    FEWEST_PATIENTS,
    NumericScaler,
    Values,
    every,
    kind_of,
)

GROUP = 10  # patients whose median says something about their assay or unit
COHORT = 20  # patients who give a feature's mean and deviation
PANEL = 10  # features, below which one patient's values say little about the assay
ADAPT = "sksurvomics.adapt(model, X), or the option --adapt"

_SAMPLE = 250  # features, and patients for what is slow; evenly spaced
_MEASURES = {
    "distance": "distance from the training mean, in standard deviations,",
    "level": "mean z-score",
    "slope": "slope on the features' training means",
}
_SHIFT = 0.3  # deviations; nearly all subtypes of one cancer stay below it


class UnfamiliarDataWarning(UserWarning):
    """New patients are unlike the training patients, in a way that true patients can be."""


class Finding(NamedTuple):
    """One way in which a view or column is unlike the training data: a row of ``diagnose``."""

    name: str
    code: str
    refused: bool
    detail: str
    remedy: str


def announce(findings: Iterable[Finding]) -> None:
    """Raise every refusal in one error, or else warn."""
    texts = {f"{finding.detail} {finding.remedy}": finding.refused for finding in findings}
    if any(texts.values()):
        raise ValueError("\n".join(text for text, refused in texts.items() if refused))
    for text in texts:
        warnings.warn(text, UnfamiliarDataWarning, stacklevel=3)


def wild_patients(wild: NDArray[np.bool_], ids: pd.Index, doubt: Finding) -> Finding | None:
    """Refuse if many patients are in doubt. A few do not hold up the others, but are named."""
    if not wild.any():
        return None
    detail = f"{doubt.detail} That is so for {wild.sum()} of {len(ids)}: {listing(ids[wild])}."
    if wild.sum() > max(1, len(ids) / 10):
        return Finding(doubt.name, "mixed", True, detail, f"Correct them. Or else: {doubt.remedy}")
    return Finding(doubt.name, "outliers", False, detail, "Check those values.")


def tails(values: Floats, share: float) -> Floats:
    """Return rows of k, and the means of the k lowest and of the k highest patients' values.

    k is 1, then 5, 10, 20, ... up to a share of the patients. The first row is rounded outwards,
    so that it is no patient's value.
    """
    values = np.sort(values).astype(np.float64)
    sizes = np.minimum(np.abs(values[[0, -1]]), np.ptp(values) or np.inf)
    low_step, high_step = 10 ** np.floor(np.log10(sizes + 1e-300)) / 2
    ends = np.floor(values[0] / low_step) * low_step, np.ceil(values[-1] / high_step) * high_step
    rows, count = [(1, *ends)], FEWEST_PATIENTS
    while len(rows) == 1 or count <= 1.4 * share * len(values):
        rows.append((count, values[:count].sum() / count, values[-count:].sum() / count))
        count *= 2
    return np.array(rows)


def median_range(tails: Floats, n_patients: int) -> Floats:
    """Return limits that hold the median of any ``n_patients`` of the training patients."""
    row = int(np.searchsorted(tails[:, 0], n_patients // 2, side="right")) - 1
    return tails[max(row, 0), 1:]


class ViewCheck:
    """The comparison of one cohort's view with what a scaler was fitted on.

    Attributes
    ----------
    values, z : ndarray
        A sample of the features, for the patients who have the view: as they came, and as capped
        z-scores with 0 for a blank.
    patients : dict of str to ndarray
        Each one's ``distance`` from the training mean and mean ``level``, both in deviations; the
        ``slope`` of their values on the training means; and their shares ``blank`` and ``zero``.
    """

    def __init__(self, scaler: NumericScaler, view: str, block: Values, ids: pd.Index):
        used = np.flatnonzero(scaler.gain)
        rows = np.flatnonzero(any_known(block) & ~ids.duplicated() & bool(len(used)))
        if len(scaler.rank_values):  # ranking is slow, and leaves no patient on another scale
            rows = rows[:: every(len(rows), _SAMPLE)]
            block, ids, rows = scaler.ranked(block[rows]), ids[rows], np.arange(len(rows))
        self.scaler, self.view, self.ids = scaler, view, ids[rows]
        self.trained: dict[str, Any] = scaler.profile or {}
        self.assay, self.which = assay_of(view), used[:: every(len(used), _SAMPLE)]
        self.is_expression = self.assay in EXPRESSION and self.trained.get("values") != "calls"
        self.mean, self.scale = scaler.mean_and_scale(self.which)
        self.values = block[:, scaler.kept[self.which]][as_index(rows)]
        self.z = scaler.z_scores(block, self.which)[as_index(rows)]
        width, blank = max(len(self.which), 1), np.isnan(self.values).sum(axis=1)
        known = np.maximum(width - blank, 1)
        # Only features that differ in level show, in one patient, how they were transformed.
        self.has_levels = len(used) > 1 and self.mean.var() > 1.5 * np.mean(self.scale**2)
        self.levels = np.zeros(len(self.which))
        if self.has_levels:
            self.levels = (self.mean - self.mean.mean()) / self.scale
        self.patients = {
            "distance": np.sqrt(np.einsum("ij,ij->i", self.z, self.z) / known),
            "level": self.z.sum(axis=1) / known,
            "slope": 1 + self.z @ self.levels * width / known / (self.levels @ self.levels or 1),
            "blank": blank / width,
            "zero": (self.values == 0).sum(axis=1) / width,
        }

    def profile(self) -> dict[str, Any] | None:
        """Return what a scaler keeps of its training patients; None if they are too few."""
        if len(self.ids) < GROUP:
            return None
        # Correlated features add up to a more variable risk than their coefficients alone suggest.
        z = self.z[:: every(len(self.z), _SAMPLE), :: every(len(self.which), 100)]
        squares = (z.T @ z / len(z)) ** 2
        chance = np.sqrt(squares.diagonal()).mean() ** 2
        shared = (squares.sum() - squares.trace()) / max(squares.size - len(squares), 1)
        correlation = max(shared / (chance or 1) - 1 / len(z), 0)
        return {
            "n_patients": len(self.ids),
            "values": kind_of(self.values),
            "tails": {name: tails(values, 0.01) for name, values in self.patients.items()},
            "risk_variance": float(1 + (np.count_nonzero(self.scaler.gain) - 1) * correlation),
        }

    def finding(self) -> Finding | None:
        """Return the gravest thing that is amiss."""
        if not (len(self.ids) and self.trained):
            return None
        absent = self.absent()
        if absent and absent.refused:  # which would look like another scale, too
            return absent
        remedy = f"Give the values on the training scale, or use {ADAPT}."
        detail = f"View {self.view!r} is not on the scale that the model was trained on"
        if cause := self._other_scale():
            return Finding(self.view, "scale", True, f"{detail}: {cause}.", remedy)
        doubt = Finding(self.view, "scale", True, f"{detail}.", "Adapt to them apart.")
        wild = wild_patients(self.outside(), self.ids, doubt)
        return wild if wild and wild.refused else self.shift() or wild or absent

    def outside(self, margin: bool = True) -> NDArray[np.bool_]:
        """Say who lies outside the training patients' range."""
        outside = np.zeros(len(self.ids), dtype=bool)
        for name, (low, high) in self._limits(1, margin).items():
            outside |= (self.patients[name] < low) | (self.patients[name] > high)
        return outside

    def _limits(self, n_patients: int, margin: bool = True) -> dict[str, tuple[float, float]]:
        """Return the training range, with a margin that is the wider for fewer patients."""
        ranges, is_genome = self.trained["tails"], self.assay in ("cnv", "mutation")
        # One genome can be far quieter, or wilder, than all the others.
        slack = 1 + (GROUP if is_genome else 1) / n_patients if margin else 0
        near, far = ranges["distance"][-1, 1:] * [1, 1 + 4 / self.trained["n_patients"]]
        low, high = ranges["level"][-1, 1:]
        limits = {
            "distance": (
                0 if is_genome or self.has_levels else near / 1.2 ** max(slack - 1, 0),
                min(far * 1.2**slack, 3.8),
            ),
            "level": (low - 0.6 * slack, high + 0.6 * slack),
        }
        if self.has_levels and "slope" in ranges:
            low, high = ranges["slope"][-1, 1:]
            reach = slack * ((high - low) / 8 + 1.5 / np.linalg.norm(self.levels))
            reach *= 1 + COHORT / self.trained["n_patients"]  # few show less of the true range
            limits["slope"] = low - reach, high + reach
        if len(self.which) < PANEL:  # a few features can all be extreme in true patients
            limits = {"distance": (0, max(far, 3) if n_patients >= GROUP else np.inf)}
        for name, (low, high) in limits.items():
            seen = median_range(ranges[name], n_patients)
            limits[name] = min(low, seen[0]), max(high, seen[1])
        return limits

    def absent(self) -> Finding | None:
        """Find more features than usual that are blank, or filled with zeros, for everyone."""
        count, kinds = len(self.ids), {"blank": np.isnan(self.values)}
        if not (count and self.trained) or (len(self.which) < PANEL and count < GROUP):
            return None
        if self.is_expression and count >= GROUP:
            kinds["zero"] = self.values == 0
        for kind, cells in kinds.items():
            share, ranges = cells.all(axis=0).mean(), self.trained["tails"][kind]
            usual = median_range(ranges, count)[1]
            # A few blanks can be imputed, but a false 0 passes for a measurement.
            margin = 0.03 if kind == "zero" else 0.1 + 0.2 / count
            refused = bool(share > usual + ranges[-1, 2] + margin)
            if refused or (share > usual and count >= GROUP):
                detail = (
                    f"View {self.view!r} is {kind} for everyone in {share:.0%} of its features."
                )
                remedy = f"Add their values, or use {ADAPT}, which says how much signal is left."
                return Finding(self.view, "absent_features", refused, detail, remedy)
        return None

    def _other_scale(self) -> str | None:
        """Return a sign that the patients as a group were measured in another way."""
        count, kind, trained = len(self.ids), kind_of(self.values), self.trained["values"]
        if not self.values.any():  # a quiet genome, or a sample without reads
            return None
        retyped = trained not in (None, kind) and self.values.size >= 100
        if retyped and {kind, trained} == {"calls", "decimals"}:
            return f"it holds {kind}, where training had {trained}"
        # Whole numbers for decimals are raw counts, unless rounding explains them.
        for name, (low, high) in self._limits(count, margin=not retyped).items():
            if not low <= (median := np.median(self.patients[name])) <= high:
                return (
                    f"the typical patient's {_MEASURES[name]} is {median:.2g} where "
                    f"true patients have {low:.2g} to {high:.2g}"
                )
        is_standard = np.mean((np.abs(self.mean) < 0.2) & (np.abs(self.scale - 1) < 0.25)) > 0.9
        if is_standard and count >= GROUP and self.z.std(axis=0).mean() > 0.1:
            # By Cantelli's inequality, a share f of a table has a mean z-score below √(1/f).
            bound = max(2.0, np.sqrt(self.trained["n_patients"] / count))
            if (beyond := np.abs(self.z.mean(axis=0)) > bound).sum() > max(2, len(beyond) / 50):
                return f"training had z-scores, but {beyond.mean():.0%} of features are far from 0"
        return None

    def shift(self, least: float = _SHIFT) -> Finding | None:
        """Find a difference that the patients' own variation does not explain."""
        z = self.z[:: every(len(self.z), _SAMPLE)]
        if len(z) < GROUP or not self.is_expression:
            return None
        least += 7 / len(z)  # a few patients show only some of the axes
        shift = self._off_the_axes(z) if np.mean(z.mean(axis=0) ** 2) > least**2 else 0
        variation = np.sqrt(z.var(axis=0, ddof=1).mean())
        if shift > least:
            cause = f"differs from the training data by {shift:.1f} standard deviations per feature"
        elif not 0.4 < variation < 1.8:
            cause = f"varies {variation:.2g} times as much between patients as it did in training"
        else:
            return None
        detail = f"View {self.view!r} {cause}, as another batch, platform or cancer type would."
        remedy = f"For a batch or platform, the predicted survival is off unless you use {ADAPT}."
        return Finding(self.view, "shift", False, detail, remedy)

    def _off_the_axes(self, z: Values) -> float:
        """Return the typical mean z-score outside the patients' main axes, beyond chance.

        A subtype differs from the rest along the axes on which patients vary anyway. A platform or
        batch moves each feature in a way of its own.
        """
        axes = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)[2]
        axes = axes[: min(20, min(z.shape) // 4)]
        rest = z - z @ axes.T @ axes
        chance = rest.var(axis=0).mean() * (1 / len(z) + 1 / self.trained["n_patients"])
        return float(np.sqrt(max(np.mean(rest.mean(axis=0) ** 2) - chance, 0)))
