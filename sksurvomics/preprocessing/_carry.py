"""Carrying one fitted scaler to new patients, view by view."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, EVERYONE, Views, as_index, split_name
from sksurvomics.preprocessing._clinical import CategoryEncoder, Encoder, NumberEncoder, ignoring
from sksurvomics.preprocessing._cohorts import (
    FEWEST_RANKED,
    STRETCHED_METHODS,
    damp_quiet_genes,
    scale_cohort,
)
from sksurvomics.preprocessing._findings import COHORT, GROUP, Finding
from sksurvomics.preprocessing._moments import Values
from sksurvomics.preprocessing._numeric import FEWEST_PATIENTS, InfiniteValueError, NumericScaler
from sksurvomics.preprocessing._ranks import normal_quantiles
from sksurvomics.preprocessing._view_checks import PANEL, ViewCheck, holds_calls, summarise

UNCHANGED, RESCALED, MISSING = "as in training", "rescaled", "missing"


@dataclass
class Change:
    """What was done to one view.

    ``used`` and ``found`` say which of the view's output columns the model uses, and which of
    those the new patients have.
    """

    used: NDArray[np.bool_]
    found: NDArray[np.bool_]
    treatment: str = UNCHANGED
    notes: list[str] = field(default_factory=list)
    recentred: bool = False


def carry_view(
    trained: dict[str, NumericScaler],
    data: Views,
    view: str,
    rescale: bool | None,
    per_feature: bool,
) -> tuple[dict[str, NumericScaler], Change]:
    """Return a scaler of an omics view for each new cohort. ``rescale=None`` lets the data say."""
    used = np.any([scaler.gain > 0 for scaler in trained.values()], axis=0)
    scalers, change = {}, Change(used, np.zeros_like(used))
    block, present = data.raw(view), data.present(view)
    for cohort, rows in data.cohorts().items():
        new = _NewView(trained, view, block[as_index(rows[present[rows]])], data.names(view), used)
        own = trained.get(EVERYONE, trained.get(cohort))
        scalers[cohort], treatment, note = new.carry(own, rescale, per_feature)
        change.found |= scalers[cohort].gain > 0
        change.treatment = treatment if change.treatment != RESCALED else RESCALED
        change.recentred |= treatment == RESCALED and len(new.block) >= FEWEST_PATIENTS
        if note:
            where = f" of {cohort!r}" if len(data.cohorts()) > 1 else ""
            change.notes.append(f"View {view!r}{where} {note}")
    return scalers, change


class _NewView:
    """The rows of one new cohort that have a view."""

    def __init__(
        self,
        trained: dict[str, NumericScaler],
        view: str,
        block: Values,
        names: pd.Index,
        used: NDArray[np.bool_],
    ):
        self.trained = [scaler for scaler in trained.values() if scaler.gain.any()]
        self.template = next(iter(trained.values()))
        self.view, self.block, self.names = view, block, names
        self.found = np.zeros_like(used)
        if len(block):
            self.found = used & ~np.isnan(np.fmax.reduce(block, axis=0))[self.template.kept]

    def carry(
        self, own: NumericScaler | None, rescale: bool | None, per_feature: bool
    ) -> tuple[NumericScaler, str, str]:
        """Return the scaler, the treatment and a note; ``own`` is this cohort's from training."""
        if not self.trained:  # the model learned nothing from it
            return _unchecked(self.template), UNCHANGED, ""
        if not self.found.any():
            return self._missing("has none of the model's features")
        findings = []
        if own is not None and not rescale:
            findings = self._findings(own)
            if any(finding.kind == "absent" and finding.refused for finding in findings):
                self.found &= np.nan_to_num(self.block[:, own.kept]).any(axis=0)  # filled with 0
                if not self.found.any():
                    return self._missing("holds only zeros")
                findings = self._findings(own)
            findings = [f for f in findings if f.kind in ("scale", "mixed", "shift")]
            if rescale is False or not findings:
                return self._on_found(own), UNCHANGED, ""
        if len(self.block) < COHORT and (references := self._references()):
            return self._by_ranks_alone(references)
        if len(self.block) < GROUP:
            return self._missing(f"cannot be rescaled from fewer than {GROUP} patients")
        scaler, how = self._within_cohort(per_feature)
        if mixed := [f.text for f in findings if f.kind == "mixed" and not len(scaler.used)]:
            raise ValueError(mixed[0])
        if not scaler.gain.any():
            return self._missing("is the same for every patient")
        why = "is not on the training scale, so it " if findings else ""
        return scaler, RESCALED, f"{why}was {how} within the new cohort."

    def _on_found(self, scaler: NumericScaler) -> NumericScaler:
        scaler = copy(scaler)
        scaler.gain = scaler.gain * self.found
        return scaler

    def _missing(self, cause: str) -> tuple[NumericScaler, str, str]:
        self.found[:] = False
        scaler = _unchecked(self._on_found(self.template))
        scaler.missing, scaler.log = True, None
        return scaler, MISSING, f"{cause}, so it counts as missing."

    def _check(self, scaler: NumericScaler) -> ViewCheck:
        rows = np.arange(len(self.block))
        ranked = scaler.ranked(self.block)
        return ViewCheck(scaler, self.view, ranked, rows, pd.Index(rows), self.names)

    def _findings(self, scaler: NumericScaler) -> list[Finding]:
        try:
            return list(self._check(self._on_found(scaler)).findings())
        except InfiniteValueError:
            raise
        except ValueError as error:  # negative values, where training took logarithms
            return [Finding("scale", True, str(error))]

    def _within_cohort(self, per_feature: bool) -> tuple[NumericScaler, str]:
        template, rows = self.template, np.arange(len(self.block))
        settings = self.view, self.block, self.names, template.method, per_feature
        fewest_ranked = np.inf if self._is_same_platform() else FEWEST_RANKED
        scaler = self._on_found(scale_cohort(*settings, fewest_ranked).keeping(template.kept))
        if not len(scaler.used):
            # Ranks pay in any case if patients' levels vary far more than in training.
            summarise(scaler, self.block, rows)
            usual = 1.5 * _level_range(self.trained[0]) + 4 / np.sqrt(self.found.sum())
            if _level_range(scaler) > usual:
                scaler = self._on_found(scale_cohort(*settings, 2 * PANEL).keeping(template.kept))
        if len(scaler.used) and template.method in STRETCHED_METHODS and scaler.gain.any():
            damp_quiet_genes(scaler)
        summarise(scaler, self.block, rows)
        if template.method == "minmax":  # line up the means, which one extreme value cannot move
            fill = np.max([trained.fill for trained in self.trained], axis=0)
            scaler.centre += (scaler.fill - fill) / np.where(scaler.gain > 0, scaler.gain, np.inf)
            scaler.fill = fill
        first = ""
        if len(scaler.used):
            first = "ranked within each patient, then "
        elif len(scaler.reference):
            first = "corrected for sequencing depth, logged, then "
        elif scaler.log:
            first = "logged, then "
        return scaler, f"{first}centred and scaled feature by feature"

    def _is_same_platform(self) -> bool:
        """Whether only the scale has changed: the features' levels are in the training order."""
        trained, which = self.trained[0], np.flatnonzero(self.trained[0].gain * self.found)
        if len(trained.used) or len(which := which[:: -(-len(which) // 1000) or 1]) < PANEL:
            return False
        levels = np.nanmedian(self.block[:, trained.kept[which]], axis=0)
        table = pd.DataFrame({"new": levels, "trained": trained.mean_and_scale(which)[0]})
        return bool(table.corr("spearman").iloc[0, 1] > 0.98)

    def _references(self) -> list[NumericScaler]:
        """Return the training scalers that have enough of these features to rank a patient by."""
        if holds_calls(self.block) or self.trained[0].values == "calls":
            return []
        return [s for s in self.trained if np.count_nonzero(s.gain * self.found) >= PANEL]

    def _by_ranks_alone(self, references: list[NumericScaler]) -> tuple[NumericScaler, str, str]:
        """Give each patient the training values, in the order of that patient's own ranks."""
        scaler = min(map(self._ranking, references), key=lambda s: self._check(s).distance)
        note = "was put on the training scale by each patient's ranks. "
        if len(self.block) < FEWEST_PATIENTS:
            note += (
                "That undoes a logarithm or a change of unit. It cannot undo another platform's "
                "bias in single features, which moves every patient's risk alike: to trust the "
                f"predicted survival there, adapt to {COHORT} patients or more."
            )
        else:
            self._remove_offsets(scaler)
            note += f"With under {COHORT} patients, a platform's bias is only partly removed."
        return scaler, RESCALED, note

    def _ranking(self, trained: NumericScaler) -> NumericScaler:
        scaler = _unchecked(self._on_found(trained))
        mean, scale = scaler.mean_and_scale(np.flatnonzero(scaler.gain))
        values = np.sort((mean[:, None] + scale[:, None] * normal_quantiles(16)).ravel())
        scaler.rank_values = values.reshape(-1, 16).mean(axis=1)
        scaler.used = np.isin(np.arange(self.block.shape[1]), scaler.kept[scaler.gain > 0])
        scaler.log, scaler.reference, scaler.stretch = None, scaler.reference[:0], 1.0
        return scaler

    def _remove_offsets(self, scaler: NumericScaler) -> None:
        """Subtract each feature's mean offset, as far as the offsets exceed chance."""
        which = np.flatnonzero(scaler.gain)
        mean, scale = scaler.mean_and_scale(which)
        z = np.nan_to_num((scaler.logged(scaler.ranked(self.block), which) - mean) / scale)
        offset, chance = z.mean(axis=0), z.var(axis=0, ddof=1).mean() / len(z)
        shift = np.zeros(len(scaler.gain))
        shift[which] = max(0, 1 - chance / np.mean(offset**2)) * offset * scale
        scaler.centre, scaler.quantiles = scaler.centre + shift, scaler.quantiles + shift[:, None]


def _level_range(scaler: NumericScaler) -> float:
    """Return how far patients' mean z-scores lie apart."""
    low, high = (scaler.ranges or {}).get("level", (-1, 1))
    return high - low


def _unchecked(scaler: NumericScaler) -> NumericScaler:
    scaler = copy(scaler)
    scaler.ranges = None
    return scaler


def carry_clinical(trained: list[Encoder], data: Views) -> tuple[list[Encoder], Change]:
    """Return an encoder for each of the new patients' clinical columns."""
    encoders, notes, absent, treatment = [], [], [], UNCHANGED
    for encoder, (name, column) in zip(trained, data.frame(CLINICAL).items(), strict=True):
        feature = split_name(name)[1]
        if not encoder.informative:
            encoder = ignoring(encoder)
        elif column.isna().all():
            absent.append(feature)
            encoder = ignoring(encoder)
        else:
            carried, note = _carry_column(encoder, column)
            treatment = treatment if carried is encoder or carried.ignored else RESCALED
            notes += [f"Column {feature!r} {note}"] if note else []
            encoder = carried
        encoders.append(encoder)
    if absent:
        notes.append(f"The clinical data lack {listing(absent, 20)}: all get the training mean.")
    widths = [len(encoder.names) for encoder in trained]
    used, found = (np.repeat([e.informative for e in es], widths) for es in (trained, encoders))
    return encoders, Change(used, found, treatment if found.any() else MISSING, notes)


def _carry_column(encoder: Encoder, column: pd.Series) -> tuple[Encoder, str]:
    finding, counts = encoder.check(column), column.value_counts()
    common = counts.index[counts >= FEWEST_PATIENTS]  # notes are saved, so quote no rare value
    if finding is None or not finding.refused:
        parts = []
        if isinstance(encoder, CategoryEncoder):
            if readings := [f"{a!r} as {b!r}" for a, b in encoder.respellings(common).items()]:
                parts.append(f"was read with {', '.join(readings[:8])}")
            if finding:
                parts.append("has labels that the model never saw, which count as blanks")
        return encoder, f"{', and '.join(parts)}." if parts else ""
    if finding.kind == "mixed":
        raise ValueError(finding.text)
    number = isinstance(encoder, NumberEncoder) and finding.kind == "scale"
    if number and (converted := encoder.adapted(column)):  # type: ignore[union-attr]
        return converted[0], f"seems to be in another unit, so it was {converted[1]}."
    cause = "is in an unknown unit" if number else "is coded in another way"
    values = f" ({listing(common, 4)})" if len(common) else ""
    return ignoring(encoder), f"{cause}{values}, so it was left out. Recode it to use it."
