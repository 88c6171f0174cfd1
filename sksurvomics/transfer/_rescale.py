"""Bringing one omics view of a new cohort to a model's scale."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import Views, any_known
from sksurvomics.cox import Floats
from sksurvomics.preprocessing import (
    COHORT,
    GROUP,
    PANEL,
    NumericScaler,
    ViewCheck,
    ViewScaler,
    announce,
    kind_of,
)

UNCHANGED, MISSING = "as in training", "missing"
UNDONE, CENTRED, RANKED = "undone", "centred", "ranked"

_BASES = {"log2": np.log(2), "natural log": 1.0, "log10": np.log(10)}
_MOST_BIAS = 0.15  # deviations per feature, that a fitted transform may leave unexplained
_WIDE = 50  # features; fewer, or few patients, can hardly tell a transform from a platform's bias
_WIDER = 0.25  # the share by which a subtype's z-scores can spread more widely than others'


class Rescaled(NamedTuple):
    """A scaler for one view of one new cohort, and what it does.

    Each row of ``doubts`` is a true difference from the training patients, in every scaled column,
    which a fitted transform may have taken for one of scale.
    """

    scaler: NumericScaler
    how: str = UNCHANGED
    note: str = ""
    doubts: tuple[Floats, ...] = ()


class NewView:
    """One new cohort's rows of a view, and the scalers that training left for that view."""

    def __init__(self, owner: ViewScaler, data: Views, view: str, rows: NDArray[np.intp]):
        self.owner, self.data, self.view = owner, data, view
        self.trained = list(owner.scalers_[view].values())
        block = data.raw(view)
        data.refuse_infinite(view, block)
        rows = rows[any_known(block)[rows]]
        self.block, self.ids = block[rows], data.ids[rows]
        self.largest = np.fmax.reduce(np.abs(self.block), axis=0, initial=-1)[self.trained[0].kept]
        self.used = np.any([scaler.gain > 0 for scaler in self.trained], axis=0)
        self.found = self.used & (self.largest >= 0)

    def rescaled(self, own: NumericScaler | None, forced: bool | None) -> Rescaled:
        """Do the least that serves. ``own`` is this cohort's scaler, if training had one."""
        if not self.used.any():  # the model learned nothing from it
            return Rescaled(self.trained[0])
        finding = None
        if own is not None and not forced:
            if (absent := self._check(self._on_found(own)).absent()) and absent.refused:
                self.found &= self.largest > 0  # the others were filled with 0
            own = self._on_found(own)
            finding = self._check(own).finding()
            differs = finding is not None and finding.code in ("scale", "mixed", "shift")
            if self.found.any() and (forced is False or not differs):
                return Rescaled(own)
            if undone := self._undone(own):
                return undone
        if not self.found.any():
            return self._missing("has none of the model's features")
        if self.ids.nunique(dropna=False) < GROUP:
            return self._by_ranks_alone()
        result = self._centred("is not on the training scale, so it " if finding else "")
        if finding and finding.code == "mixed" and not len(result.scaler.used):
            announce([finding])  # only ranks can serve two scales at once
        return result

    def _on_found(self, scaler: NumericScaler) -> NumericScaler:
        return scaler.changed(gain=scaler.gain * self.found)

    def _check(self, scaler: NumericScaler) -> ViewCheck:
        return ViewCheck(scaler, self.view, self.block, self.ids)

    def _missing(self, cause: str) -> Rescaled:
        scaler = self.trained[0].changed(
            gain=0.0 * self.found, missing=True, log=None, profile=None
        )
        return Rescaled(scaler, MISSING, f"{cause}, so it counts as missing.")

    def _undone(self, own: NumericScaler) -> Rescaled | None:
        """Find one transform of the whole view that leaves the patients like training patients."""
        if (
            not own.profile
            or own.profile["values"] == "calls"
            or self.found.sum() < PANEL
            or own.needs_view
        ):
            return None
        # Whether the values are whole numbers no longer says anything.
        own = own.changed(profile=own.profile | {"values": None})
        for scaler, how, is_exact in self._transforms(own):
            check = self._check(scaler)
            amiss = check.finding() or (not is_exact and check.shift(_MOST_BIAS))
            if not amiss and check.outside(margin=False).mean() <= 0.2:
                note = f"{how}, and was put back on the training scale, with no centring."
                return Rescaled(scaler, UNDONE, note, () if is_exact else self._doubts(scaler))
        return None

    def _transforms(self, own: NumericScaler) -> Iterator[tuple[NumericScaler, str, bool]]:
        """Yield scalers for other scales, what each undoes, and whether no data went into it."""
        check = self._check(own)
        is_group, is_wide = len(check.ids) >= GROUP, len(check.which) >= _WIDE
        logs = check.has_levels and (is_group or is_wide) and not (self.block < 0).any()
        for name, base in _BASES.items() if logs else ():
            if own.log:
                logged = own.on_scale(None, partial(_logged, own.log, base))
                yield logged, f"is {name}(1 + x) of the training values", True
            else:
                unlogged = own.on_scale("log1p", partial(np.multiply, base))
                yield unlogged, f"is unlogged, where training had {name}(1 + x)", True
        if is_group and (is_wide or check.has_levels):
            yield own.on_scale(None, _line(check, check.values)), "is in another unit", False
            if logs:
                line = _line(check, np.arcsinh(check.values))
                yield own.on_scale("arcsinh", line), "is unlogged, or in another unit", False

    def _doubts(self, scaler: NumericScaler) -> tuple[Floats, ...]:
        """Return how far these patients' true level, and true spread, may lie from the usual."""
        which, (level, spread) = np.flatnonzero(scaler.gain), np.zeros((2, len(scaler.gain)))
        mean, scale = scaler.mean_and_scale(which)
        tails = (scaler.profile or {})["tails"]
        reach = {name: np.ptp(rows[-1, 1:]) / 2 for name, rows in tails.items()}
        level[which] = reach["level"]
        spread[which] = scaler.z_scores(self.block, which).mean(0) + (mean - mean.mean()) / scale
        return level, spread * (reach.get("slope") or _WIDER)

    def _centred(self, why: str) -> Rescaled:
        scaler = self._on_found(
            self.owner._within_cohort(self.data, self.view, self.block, self.ids)
        )
        if not scaler.gain.any():
            return self._missing("is the same for every patient")
        if scaler.method == "minmax":  # line up the means, which one extreme value cannot move
            fill = np.max([trained.fill for trained in self.trained], axis=0)
            scaler.centre += (scaler.fill - fill) / np.where(scaler.gain > 0, scaler.gain, np.inf)
            scaler.fill = fill
        first = "logged, then " if scaler.log else ""
        if len(scaler.used):
            first = "ranked within each patient, then "
        elif len(scaler.reference):
            first = "corrected for sequencing depth, logged, then "
        note = f"{why}was {first}centred and scaled feature by feature within the new cohort."
        return Rescaled(scaler, CENTRED, note)

    def _by_ranks_alone(self) -> Rescaled:
        """Give each patient the training values, in the order of that patient's own ranks."""
        choices = [
            self._on_found(scaler).by_ranks(self.block.shape[1])
            for scaler in self.trained
            if np.count_nonzero(scaler.gain * self.found) >= PANEL
            and (scaler.profile or {}).get("values") != "calls"
        ]
        if not choices or kind_of(self.block) == "calls":
            return self._missing(f"cannot be rescaled from fewer than {GROUP} patients")
        scaler = min(choices, key=lambda choice: self._check(choice).patients["distance"].mean())
        note = (
            "was put on the training scale by each patient's ranks. That cannot undo a platform's "
            f"bias in single features, which takes {COHORT} patients or more."
        )
        return Rescaled(scaler.changed(profile=None), RANKED, note)


def _line(check: ViewCheck, values: NDArray) -> np.poly1d:
    """Return the shift and factor that give the patients the training level and spread."""
    values = values.clip(*np.nanquantile(values, [0.001, 0.999])).astype(np.float64)
    if check.has_levels:
        return np.poly1d(np.polyfit(check.mean, np.nanmean(values, axis=0), 1, w=1 / check.scale))
    factor = np.nanstd(values) / np.sqrt(check.mean.var() + np.mean(check.scale**2)) or 1
    return np.poly1d([factor, np.nanmean(values) - factor * check.mean.mean()])


def _logged(trained_log: str, base: float, trained: Floats) -> Floats:
    """Return log(1 + x) / base from the logarithm that training took; a straight line below 0."""
    values = np.expm1(trained) if trained_log == "log1p" else np.sinh(trained)
    return np.where(values > 0, np.log1p(np.abs(values)), values) / base
