"""What a check of new patients found, and how the user hears of it."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing

GROUP = 10  # patients whose median says something about their assay or unit
COHORT = 20  # patients who give a feature's mean and deviation
ADAPT = "sksurvomics.adapt(model, X), or the option --adapt"
CHECKING = ContextVar("checking", default=True)


class UnfamiliarDataWarning(UserWarning):
    """New patients are unlike the training patients, in a way that true patients can be."""


@contextmanager
def made_up_patients() -> Iterator[None]:
    """Turn off every scaler's checks, to predict for rows that no true patient has."""
    token = CHECKING.set(False)
    try:
        yield
    finally:
        CHECKING.reset(token)


class Finding(NamedTuple):
    """One way in which a view or column is unlike the training data.

    Attributes
    ----------
    kind : {"scale", "mixed", "absent", "labels", "shift", "patients"}
        Another scale or unit, for all patients or for some; features without values; unseen
        labels; a whole group that lies elsewhere; or a few wild patients.
    refused : bool
        Whether true patients cannot look like this.
    text : str
        The cause and the remedy, in whole sentences.
    """

    kind: str
    refused: bool
    text: str


def wild_patients(
    wild: NDArray[np.bool_], ids: pd.Index, subject: str, cause: str, kind: str = "scale"
) -> Finding | None:
    """Refuse if many patients are wild. A few do not hold up the others, but are named."""
    if not wild.any():
        return None
    if wild.all() or wild.sum() > max(1, len(wild) / 10):
        who = "" if wild.all() else f" for {wild.sum()} of {len(wild)} patients"
        remedy = f"Give the values as they were in training, or use {ADAPT}."
        if not wild.all():
            kind = "mixed" if kind == "scale" else kind
            remedy = f"They include {listing(ids[wild], 3)}. Correct them, or adapt to them apart."
        return Finding(kind, True, f"{subject} is unlike the training data{who}: {cause}. {remedy}")
    text = f"{subject} is far from the training data for {listing(ids[wild])}: {cause}."
    return Finding("patients", False, f"{text} Check those values.")


def announce(findings: Iterable[Finding]) -> None:
    """Raise every refusal in one error, or else warn."""
    findings = list(findings)
    if refusals := [finding.text for finding in findings if finding.refused]:
        raise ValueError("\n".join(refusals))
    for finding in findings:
        warnings.warn(finding.text, UnfamiliarDataWarning, stacklevel=3)


def extremes(values: NDArray[np.float64], share: float) -> tuple[float, float]:
    """Return the means of the lowest and of the highest values: five or more, to hide each."""
    ordered, count = np.sort(values), max(5, round(share * len(values)))
    return float(ordered[:count].mean()), float(ordered[-count:].mean())
