"""Whether new patients can have been measured as the training patients were.

Each patient's omics view is summed up in a few numbers, which are compared with the training
patients'. The margins are wide enough for one subtype, or a cancer type that training lacked.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.views import EXPRESSION, Views, assay_of
from sksurvomics.preprocessing._kernels import CLIP, Floats, Values
from sksurvomics.preprocessing._numeric import (
    FEWEST_PATIENTS,
    NumericScaler,
    every,
    holds_calls,
    is_whole,
)

GROUP = 10  # patients whose median says something about their assay or unit
COHORT = 20  # patients who give a feature's mean and deviation
PANEL = 10  # features, below which one patient's values say little about the assay
ADAPT = "sksurvomics.adapt(model, X), or the option --adapt"

_MEASURES = ["distance", "level", "spread", "blank", "zero"]
_COLUMNS, _ROWS = 500, 250  # at most, evenly spaced
_CHUNK = 64  # patients at a time
_SHIFT = 0.35  # deviations; nearly all subtypes of one cancer stay below it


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


def wild_patients(
    wild: NDArray[np.bool_], ids: pd.Index, finding: Finding, subject: str
) -> Finding | None:
    """Refuse if many patients are wild. A few do not hold up the others, but are named.

    ``finding`` is for the case that all are wild, and its ``detail`` is the bare cause.
    """
    named, everyone, cause = ids[wild].unique(), ids.nunique(dropna=False), finding.detail
    if not len(named):
        return None
    if wild.all():
        return finding._replace(detail=f"{subject} is unlike the training data: {cause}.")
    if len(named) > max(1, everyone / 10):
        who = f"{len(named)} of {everyone} patients, such as {listing(named, 3)}"
        detail = f"{subject} is unlike the training data for {who}: {cause}."
        return Finding(finding.name, "mixed", True, detail, "Correct them, or adapt to them apart.")
    detail = f"{subject} is far from the training data for {listing(named)}: {cause}."
    return Finding(finding.name, "outliers", False, detail, "Check those values.")


def tails(values: ArrayLike, ids: pd.Index, share: float) -> Floats:
    """Return rows of k, and the means of the k lowest and of the k highest patients' values.

    k is 1, then 5, 10, 20, ... up to a share of the patients. The first row is rounded outwards,
    so that it is no patient's value.
    """
    lowest = highest = np.sort(np.asarray(values, dtype=np.float64))
    if not ids.is_unique:
        patients = pd.Series(values).groupby(ids.factorize(use_na_sentinel=False)[0])
        lowest, highest = np.sort(patients.min()), np.sort(patients.max())
    ends = np.array([lowest[0], highest[-1]])
    step = 10 ** np.floor(np.log10(np.abs(ends) + 1e-300)) / 2
    ends = np.array([np.floor(ends[0] / step[0]), np.ceil(ends[1] / step[1])]) * step
    rows, count = [(1, *ends)], FEWEST_PATIENTS
    while len(rows) == 1 or count <= 1.4 * share * len(lowest):
        rows.append((count, lowest[:count].mean(), highest[-count:].mean()))
        count *= 2
    return np.array(rows)


def median_range(tails: Floats, n_patients: int) -> Floats:
    """Return limits that hold the median of any ``n_patients`` of the training patients."""
    row = int(np.searchsorted(tails[:, 0], n_patients // 2, side="right")) - 1
    return tails[max(row, 0), 1:]


class ViewCheck:
    """The comparison of patients' view with what a scaler was fitted on.

    Parameters
    ----------
    scaler : NumericScaler
    data : Views
    view : str
    block : ndarray
        The view, as it came.
    rows : ndarray
        The rows that have the view.

    Attributes
    ----------
    patients : dict of str to ndarray
        Each row's ``distance`` from the training mean and mean ``level``, both in deviations;
        the ``spread`` of its values, relative to the usual; and its shares ``blank`` and ``zero``.
    """

    def __init__(
        self, scaler: NumericScaler, data: Views, view: str, block: Values, rows: NDArray[np.intp]
    ):
        if len(scaler.rank_values):  # ranking is slow, and leaves no patient on another scale
            rows = rows[:: every(len(rows), _ROWS)]
        self.scaler, self.view, self.ids = scaler, view, data.ids[rows]
        self.trained = scaler.profile or {}
        self.is_expression = assay_of(view) in EXPRESSION and self.trained.get("values") != "calls"
        self.is_genome = assay_of(view) in ("cnv", "mutation")
        used = np.flatnonzero(scaler.gain)
        self.which = used[:: every(len(used), _COLUMNS)]
        self.features = data.names(view)[scaler.kept[self.which]]
        self.mean, self.scale = scaler.mean_and_scale(self.which)
        # Every row is summed up. The values of some patients are kept, each patient once.
        self.first = np.flatnonzero(~self.ids.duplicated())
        sampled = self.first[:: every(len(self.first), _ROWS)]
        measures = np.empty((len(rows) if len(used) else 0, len(_MEASURES)))
        self.values, self.z = np.empty((2, len(sampled), len(self.which)), dtype=np.float32)
        for start in range(0, len(measures), _CHUNK):
            part = scaler.ranked(_rows(block, rows[start : start + _CHUNK]))
            values, z = part[:, scaler.kept[self.which]], scaler.logged(part, self.which)
            z = ((z - self.mean) / self.scale).clip(-CLIP, CLIP)
            measures[start : start + _CHUNK] = self._measures(values, z)
            here = (start <= sampled) & (sampled < start + _CHUNK)
            self.values[here], self.z[here] = (a[sampled[here] - start] for a in (values, z))
        self.patients = dict(zip(_MEASURES, measures.T, strict=True))
        self.is_empty = not len(measures)
        np.nan_to_num(self.z, copy=False)

    def _measures(self, values: Values, z: Floats) -> Floats:
        blank = np.isnan(z)
        known = np.maximum(z.shape[1] - blank.sum(axis=1), 1)
        z = np.where(blank, 0, z)
        distance, level = np.sqrt(np.einsum("ij,ij->i", z, z) / known), z.sum(axis=1) / known
        # A blank counts as a typical value, so that it makes no patient seem flat.
        variance = (z * self.scale + self.mean).var(axis=1)
        if blank.any():
            variance += blank @ self.scale**2 / z.shape[1]
        spread = np.sqrt(variance / (self.mean.var() + np.mean(self.scale**2)))
        return np.column_stack([distance, level, spread, blank.mean(1), (values == 0).mean(1)])

    @cached_property
    def typical(self) -> dict[str, float]:
        """The median of each measure, and the features' ``variation`` between patients."""
        medians = {name: float(np.median(v[self.first])) for name, v in self.patients.items()}
        variation = np.median(self.z.std(axis=0, ddof=int(len(self.z) > 1)))
        return medians | {"variation": float(variation)}

    def relative_widths(self) -> Floats:
        """Return the typical spread and variation as multiples of the training patients'."""
        usual = self.trained["typical"]
        ratios = [self.typical[name] / (usual[name] or 1) for name in ("spread", "variation")]
        return np.nan_to_num(ratios, nan=1).clip(0.1)

    @property
    def has_profile(self) -> bool:
        """Whether features differ more from each other than between patients."""
        return bool(self.mean.var() > 1.5 * np.mean(self.scale**2))

    def profile(self) -> dict | None:
        """Return what a scaler keeps of its training patients; None if they are too few."""
        if len(self.first) < GROUP or self.is_empty:
            return None
        values = "whole" if is_whole(self.values) else "decimal"
        # Correlated features add up to a more variable risk than their coefficients alone suggest.
        z = self.z[:, :: every(len(self.which), 100)].astype(np.float64)
        covariance = z.T @ z / len(z)
        variance = max(float(covariance.diagonal().mean()), 1e-12)
        squares = covariance[np.triu_indices(len(covariance), 1)] ** 2 - variance**2 / len(z)
        shared = max(squares.sum(), 0) / max(len(squares), 1) / variance
        return {
            "n_patients": len(self.first),
            "values": "calls" if holds_calls(self.values) else values,
            "tails": {name: tails(v, self.ids, 0.01) for name, v in self.patients.items()},
            "typical": self.typical,
            "risk_variance": float(variance + (np.count_nonzero(self.scaler.gain) - 1) * shared),
        }

    def findings(self) -> Iterator[Finding]:
        """Yield what is amiss."""
        if self.is_empty or not self.trained:
            return
        if absent := self._absent():
            yield absent
            if absent.refused and not np.isnan(self.values).any():  # zeros look like another scale
                return
        remedy = f"Give the values on the training scale, or use {ADAPT}."
        if cause := next(self._other_scale(), None):
            detail = f"View {self.view!r} is not on the scale that the model was trained on"
            yield Finding(self.view, "scale", True, f"{detail}: {cause}.", remedy)
        elif finding := self._wild(remedy) or self._shift():
            yield finding

    def is_as_in_training(self) -> bool:
        """Whether the patients lie within the training patients' range, with no margin."""
        if self.is_empty or not self.trained:
            return False
        if any(finding.code != "absent_features" for finding in self.findings()):
            return False
        return bool(
            self._inside({name: self._range(name, 1) for name in _MEASURES[:3]}).mean() >= 0.8
        )

    def _inside(self, limits: Mapping[str, Any]) -> NDArray[np.bool_]:
        values = self.patients
        return np.all([(lo <= values[k]) & (values[k] <= hi) for k, (lo, hi) in limits.items()], 0)

    def _range(self, measure: str, n_patients: int = 10**9) -> Floats:
        return median_range(self.trained["tails"][measure], n_patients)

    def _limits(self, n_patients: int) -> dict[str, tuple[float, float]]:
        """Return where the median of so many true patients can lie.

        The margins narrow from those of one patient to those of ten, as its variance does.
        """
        weight = max(GROUP / n_patients - 1, 0) / (GROUP - 1)

        def margin(of_ten: float, of_one: float) -> float:
            return of_ten + weight * (of_one - of_ten)

        top, width = self._farthest(), len(self.which)
        if width < PANEL:
            limits = {"distance": (0.0, margin(max(1.25 * top, 3), CLIP))}
        else:
            # One genome can be far quieter, or wilder, than all the others.
            one_far = 3.8 if self.is_genome else np.clip(1.5 * top, 2.4, 3.8)
            shift = margin(0.6, 2 * CLIP if self.is_genome else 1.5)
            steady = self.has_profile and not self.is_genome
            factor = margin(1.4, 1.2 + 2 / np.sqrt(width) if steady else 6)
            low, high = self._range("spread")
            limits = {
                "distance": (0.0, margin(max(1.25 * top, 1.5), one_far)),
                "level": tuple(self._range("level") + np.array([-shift, shift])),
                "spread": (low / factor if steady or self.is_expression else 0, high * factor),
            }
        seen = {name: self._range(name, n_patients) for name in limits}
        return {k: (min(v[0], seen[k][0]), max(v[1], seen[k][1])) for k, v in limits.items()}

    def _farthest(self) -> float:
        """Return the training patients' greatest distance, as new patients would have it."""
        return self._range("distance")[1] * (1 + 4 / self.trained["n_patients"])

    def _absent(self) -> Finding | None:
        """Find features that are blank, or filled with zeros, for everyone."""
        count, subject = len(self.first), f"View {self.view!r}"
        remedy = f"Add their values, or use {ADAPT}, which says how much of the model is left."
        if count < GROUP:
            most = max(self._range("blank")[1] + 0.3, self._range("blank", 1)[1])
            lacking = (self.patients["blank"] > most) & (len(self.which) >= PANEL)
            cause = f"{self.patients['blank'].max():.0%} of the model's features are blank"
            finding = Finding(self.view, "absent_features", True, cause, remedy)
            return wild_patients(lacking, self.ids, finding, subject)
        # A few blanks can be imputed, but a false 0 passes for a measurement.
        kinds = [("blank", "blank", np.isnan(self.values), 0.1)]
        if self.is_expression:
            kinds.append(("zero", "0", self.values == 0, 0.03))
        for measure, word, cells, margin in kinds:
            absent, usual = cells.all(axis=0), self._range(measure, count)[1]
            if absent.mean() > usual:
                detail = (
                    f"{subject} is {word} for every patient in {absent.mean():.0%} of the "
                    f"model's features, such as {listing(self.features[absent], 3)}."
                )
                refused = bool(absent.mean() > 2 * usual + margin)
                return Finding(self.view, "absent_features", refused, detail, remedy)
        return None

    def _other_scale(self) -> Iterator[str]:
        """Yield the signs that the patients as a group were measured in another way."""
        values, trained, typical = self.values, self.trained["values"], self.typical
        if not values.any() and len(values) == 1:
            return
        quiet = self.is_genome and not (values.any() and len(values) >= GROUP)
        if trained == "decimal" and values.size >= 100 and holds_calls(values) and not quiet:
            yield "it holds a few whole numbers, like calls, where training had measurements"
        # Rounding alone moves no patient beyond those of training.
        if self.is_expression and len(self.which) >= 5 * PANEL:
            far = typical["distance"] > self._farthest()
            if far and trained == "decimal" and is_whole(values):
                yield "it holds whole numbers, like raw counts, where training had decimals"
            if far and trained == "whole" and not is_whole(values):
                yield "it holds decimals, where training had whole numbers, like raw counts"
        if trained == "calls" and len(values) >= GROUP and np.mean(values % 1 > 0) > 0.5:
            yield "it holds measurements, where training had calls such as 0 and 1"
        for name, (low, high) in self._limits(len(self.first)).items():
            if not low <= typical[name] <= high:
                yield _described(name, typical[name])
        if share := self._not_z_scores():
            yield f"training had z-scores, but here {share:.0%} of the features average far from 0"

    def _wild(self, remedy: str) -> Finding | None:
        """Find single patients who are much further out than any in training."""
        if len(self.values) == 1 and self.is_expression and not self.values.any():
            detail = f"View {self.view!r} holds only zeros."  # a sample without reads
            return Finding(self.view, "outliers", False, detail, "Check the assay.")
        cause = "the values seem to be on another scale, such as logged for unlogged"
        finding = Finding(self.view, "scale", True, cause, remedy)
        return wild_patients(
            ~self._inside(self._limits(1)), self.ids, finding, f"View {self.view!r}"
        )

    def _shift(self) -> Finding | None:
        """Find a difference in the means that the patients' own variation does not explain.

        A subtype differs from the rest along the axes on which patients vary anyway. A platform or
        batch moves each feature in a way of its own.
        """
        z = self.z
        if len(z) < COHORT or not self.is_expression:
            return None
        least = _SHIFT + 3 / len(z)  # a few patients show only some of the axes
        variation = self.relative_widths()[1]
        shift = self._off_the_axes(z) if np.mean(z.mean(axis=0) ** 2) > least**2 else 0
        if shift > least:
            cause = f"differs from the training data by {shift:.1f} standard deviations per feature"
        elif variation < 0.4 or variation > 1.8:
            cause = f"varies {variation:.2g} times as much between patients as it did in training"
        else:
            return None
        detail = f"View {self.view!r} {cause}, as another batch, platform or cancer type would."
        remedy = f"For a batch or platform, the predicted survival is off unless you use {ADAPT}."
        return Finding(self.view, "shift", False, detail, remedy)

    def _off_the_axes(self, z: Values) -> float:
        """Return the typical mean z-score outside the patients' main axes, beyond chance."""
        axes = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)[2]
        axes = axes[: min(20, min(z.shape) // 4)]
        rest = z - z @ axes.T @ axes
        chance = rest.var(axis=0).mean() * (1 / len(z) + 1 / self.trained["n_patients"])
        return float(np.sqrt(max(np.mean(rest.mean(axis=0) ** 2) - chance, 0)))

    def _not_z_scores(self) -> float:
        """Return the share of features whose mean no part of a table of z-scores can have."""
        standard = np.mean((np.abs(self.mean) < 0.2) & (np.abs(self.scale - 1) < 0.25)) > 0.9
        if not standard or len(self.z) < GROUP or self.typical["variation"] < 0.1:
            return 0.0
        # By Cantelli's inequality, a share f of a table has a mean z-score below √(1/f).
        bound = max(2.0, np.sqrt(self.trained["n_patients"] / len(self.first)))
        beyond = np.abs(self.z.mean(axis=0)) > bound
        return float(beyond.mean()) if beyond.sum() > max(2, 0.02 * len(beyond)) else 0.0


def _rows(block: Values, rows: NDArray[np.intp]) -> Values:
    """Return some rows; without a copy if they are evenly spaced."""
    steps = np.unique(np.diff(rows))
    return block[rows[0] : rows[-1] + 1 : steps[0]] if len(steps) == 1 else block[rows]


def _described(measure: str, value: float) -> str:
    if measure == "spread":
        return f"a patient's values spread {value:.2g} times as widely as they did"
    capped = " or more" if abs(value) > 0.75 * CLIP else ""
    amount = f"{abs(value):.1f} standard deviations{capped}"
    if measure == "distance":
        return f"the typical value lies {amount} from its training mean"
    return f"the values are {'higher' if value > 0 else 'lower'} than in training by {amount}"
