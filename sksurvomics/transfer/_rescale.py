"""Bringing one omics view of a new cohort to a model's scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import Views
from sksurvomics.cox import Floats
from sksurvomics.preprocessing import (
    COHORT,
    GROUP,
    PANEL,
    Finding,
    NumericScaler,
    ViewCheck,
    ViewScaler,
    announce,
    holds_calls,
)

UNCHANGED, RESCALED, MISSING = "as in training", "rescaled", "missing"

_MOST_GAP = 0.45  # between the logarithms of two measures of a factor that explains a view
_FARTHEST = 1.4  # times the usual distance, which a bias of one deviation in each feature gives
_BASES = {"log2": np.log(2), "natural log": 1.0, "log10": np.log(10)}


@dataclass
class Rescaled:
    """A scaler for one view of one new cohort, and what it does.

    Attributes
    ----------
    centred : bool
        Whether the cohort's own mean of each feature is taken out.
    level_error : float
        How far a true difference in the mean of all features, in deviations, may have been taken
        for a difference of scale. It is infinite if single features keep a platform's bias.
    factor_error : float
        The share by which a factor that was estimated for the whole view may be off.
    """

    scaler: NumericScaler
    treatment: str = UNCHANGED
    note: str = ""
    centred: bool = False
    level_error: float = 0.0
    factor_error: float = 0.0


class NewView:
    """The rows of one new cohort that have a view, and the scalers that training left for it."""

    def __init__(
        self,
        owner: ViewScaler,
        trained: dict[str, NumericScaler],
        data: Views,
        view: str,
        rows: NDArray[np.intp],
    ):
        self.owner, self.data, self.view, self.rows = owner, data, view, rows
        self.trained = [scaler for scaler in trained.values() if scaler.gain.any()]
        self.template = (self.trained or list(trained.values()))[0]
        self.block, self.n_patients = data.raw(view), data.ids[rows].nunique(dropna=False)
        self.found = np.any([scaler.gain > 0 for scaler in trained.values()], axis=0)
        self.largest = np.fmax.reduce(np.abs(self.block[rows]), axis=0, initial=-1)
        self.found &= self.largest[self.template.kept] >= 0

    def rescaled(self, own: NumericScaler | None, forced: bool | None) -> Rescaled:
        """Do the least that serves. ``own`` is this cohort's scaler, if training had one."""
        if not self.trained:  # the model learned nothing from it
            return Rescaled(self.template)
        findings: list[Finding] = []
        if own is not None and not forced and self.found.any():
            findings = list(self._check(self._on_found(own)).findings())
            if any(f.code == "absent_features" and f.refused for f in findings):
                self.found &= self.largest[own.kept] > 0  # the others were filled with 0
                findings = list(self._check(self._on_found(own)).findings())
            findings = [f for f in findings if f.code in ("scale", "mixed", "shift")]
            if self.found.any() and (forced is False or not findings):
                return Rescaled(self._on_found(own))
        if not self.found.any():
            return self._missing("has none of the model's features")
        if own is not None and findings and (undone := self._undone(self._on_found(own))):
            return undone
        if self.n_patients < GROUP:
            return self._by_ranks_alone()
        result = self._centred()
        if findings and result.centred:
            result.note = f"is not on the training scale, so it {result.note}"
        if not len(result.scaler.used):  # ranks alone can serve two scales at once
            announce(finding for finding in findings if finding.code == "mixed")
        return result

    def _on_found(self, scaler: NumericScaler) -> NumericScaler:
        return scaler.changed(gain=scaler.gain * self.found)

    def _check(self, scaler: NumericScaler) -> ViewCheck:
        return ViewCheck(scaler, self.data, self.view, self.block, self.rows)

    def _missing(self, cause: str) -> Rescaled:
        self.found[:] = False
        scaler = self._on_found(self.template).changed(missing=True, log=None, profile=None)
        return Rescaled(scaler, MISSING, f"{cause}, so it counts as missing.")

    def _undone(self, own: NumericScaler) -> Rescaled | None:
        """Find one transform of the whole view that leaves the patients like training patients."""
        if own.profile is None or own.profile["values"] == "calls" or self.found.sum() < PANEL:
            return None
        level = np.ptp(own.profile["tails"]["level"][-1, 1:]) / 2
        # Whether the values are whole numbers no longer says anything.
        for scaler, how, is_exact in self._transforms(
            own.changed(profile=own.profile | {"values": None})
        ):
            check = self._check(scaler)
            # Features that all have one mean show a platform's bias only by varying too little.
            gap = 0 if check.has_profile else np.ptp(np.log(check.relative_widths()))
            # A transform that was fitted to the patients has to bring them nearer.
            near = (
                is_exact
                or check.typical["distance"] < _FARTHEST * own.profile["typical"]["distance"]
            )
            if gap < _MOST_GAP and near and check.is_as_in_training():
                note = f"{how}, and was put back on the training scale, with no centring."
                errors = (0, 0) if is_exact else (level, gap / 2)
                return Rescaled(scaler, RESCALED, note, False, *errors)
        return None

    def _transforms(self, own: NumericScaler) -> Iterator[tuple[NumericScaler, str, bool]]:
        """Yield scalers for other scales, what each undoes, and whether no data went into it."""
        has_profile = self._check(own).has_profile
        logs = has_profile and not own.needs_view and not (self.block[self.rows] < 0).any()
        for name, base in _BASES.items() if logs else ():
            if own.log:
                logged = own.on_scale(None, partial(_logged, own.log, base))
                yield logged, f"is {name}(1 + x) of the training values", True
            else:
                unlogged = own.on_scale("log1p", partial(np.multiply, base))
                yield unlogged, f"is unlogged, where training had {name}(1 + x)", True
        if not own.needs_view and (has_profile or self.n_patients >= GROUP):
            yield self._lined_up(own, None), "is shifted, or in another unit", False
        if logs:
            yield self._lined_up(own, "arcsinh"), "is unlogged, or in another unit", False
        if has_profile and not self.owner.per_feature:
            ranks = own.by_ranks(self.block.shape[1])
            yield ranks, "has each patient's features in their usual order", False

    def _lined_up(self, own: NumericScaler, log: str | None) -> NumericScaler:
        """Return the shift and factor that give the typical patient the usual level and spread."""
        check = self._check(own)
        mean, deviation = check.mean.mean(), np.sqrt(check.mean.var() + np.mean(check.scale**2))
        cells = check.values[np.isfinite(check.values)].astype(np.float64)
        cells = np.arcsinh(cells) if log else cells
        cells = cells.clip(*np.quantile(cells, [0.01, 0.99]))
        centre, factor = cells.mean(), max(cells.std() / deviation, 1e-12)
        for _ in range(4):  # extreme values count for less with each step
            scaler = own.on_scale(log, np.poly1d([factor, centre - factor * mean]))
            now = self._check(scaler)
            level = now.typical["level"] - now.trained["typical"]["level"]
            centre += factor * level / np.mean(1 / check.scale)
            # Extreme patients' values spread more widely than usual, and vary less among them.
            spread, variation = now.relative_widths()
            factor *= spread if check.has_profile else np.sqrt(spread * variation)
        return scaler

    def _centred(self) -> Rescaled:
        fitted = self.owner._fit_rows(self.data, self.view, self.block, self.rows)
        scaler = self._on_found(fitted.keeping(self.template.kept))
        if not scaler.gain.any():
            return self._missing("is the same for every patient")
        if scaler.method == "minmax":  # line up the means, which one extreme value cannot move
            fill = np.max([trained.fill for trained in self.trained], axis=0)
            scaler.centre += (scaler.fill - fill) / np.where(scaler.gain > 0, scaler.gain, np.inf)
            scaler.fill = fill
        scaler.profile = self._check(scaler).profile()
        first = "logged, then " if scaler.log else ""
        if len(scaler.used):
            first = "ranked within each patient, then "
        elif len(scaler.reference):
            first = "corrected for sequencing depth, logged, then "
        note = f"was {first}centred and scaled feature by feature within the new cohort."
        return Rescaled(scaler, RESCALED, note, centred=True)

    def _by_ranks_alone(self) -> Rescaled:
        """Give each patient the training values, in the order of that patient's own ranks."""
        choices = [
            self._on_found(scaler).by_ranks(self.block.shape[1])
            for scaler in self.trained
            if np.count_nonzero(scaler.gain * self.found) >= PANEL
            and (scaler.profile or {}).get("values") != "calls"
        ]
        if not choices or holds_calls(self.block[self.rows]):
            return self._missing(f"cannot be rescaled from fewer than {GROUP} patients")
        scaler = min(choices, key=lambda choice: self._check(choice).typical["distance"])
        note = (
            "was put on the training scale by each patient's ranks. That cannot undo a platform's "
            f"bias in single features, which takes {COHORT} patients or more."
        )
        return Rescaled(scaler.changed(profile=None), RESCALED, note, level_error=np.inf)


def _logged(trained_log: str, base: float, trained: Floats) -> Floats:
    """Return log(1 + x) / base from the logarithm that training took; a straight line below 0."""
    values = np.expm1(trained) if trained_log == "log1p" else np.sinh(trained)
    return np.where(values > 0, np.log1p(np.abs(values)), values) / base
