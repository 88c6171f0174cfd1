"""The options of one read, and the notes that it gathers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import pandas as pd

from sksurvomics.core.cohort import Cohort, Note, NoteKind
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, STRATA, split_name

PathLike = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The options that every reader takes, as documented in ``read_cohort``."""

    covariates: Sequence[str]
    categorical: Sequence[str]
    endpoints: Mapping[str, Sequence[str]] | None
    status_codes: Mapping[str | int, int | None] | None
    causes: bool | Sequence[str] | Mapping[str, str] | None
    time_unit: str | None
    drop_impossible_times: bool
    encoding: str


@dataclass(kw_only=True)
class Reading:
    """The caller's options, and what the read has found out so far."""

    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id_column: str | None = None
    patients_in: str | Mapping[str, str] | None = None
    endpoints: Mapping[str, Sequence[str]] | None = None
    status_codes: Mapping[str | int, int | None] | None = None
    causes: bool | Sequence[str] | Mapping[str, str] | None = None
    time_unit: str | None = None
    drop_impossible_times: bool = False
    decimal: str | None = None
    encoding: str = "utf-8"

    outcome_unit: str | None = None
    cause_labels: dict[str, dict[int, str]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        for option in "covariates", "categorical", "causes":
            if isinstance(names := getattr(self, option), str):
                setattr(self, option, [names])
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        sides = self.patients_in
        stated = sides.values() if isinstance(sides, Mapping) else [sides]
        if {*stated} - {None, "rows", "columns"}:
            raise ValueError(f"patients_in must be 'rows' or 'columns', not {sides!r}.")
        if any(isinstance(p, str) or len(p) not in (2, 3) for p in (self.endpoints or {}).values()):
            raise ValueError(
                "endpoints must map each name to (time column, status column), with the column "
                "of entry times as a third if there is one."
            )
        if {*(self.status_codes or {}).values()} - {0, 1, None}:
            raise ValueError(
                "status_codes must map each code to 1 (event), 0 (censored) or None (unknown)."
            )

    @property
    def cause_columns(self) -> dict[str, str]:
        """The column of causes of each endpoint that has them; blank if it is the status."""
        if isinstance(self.causes, Mapping):
            return {name.lower(): column for name, column in self.causes.items()}
        names = self.causes if isinstance(self.causes, Sequence) else ()
        return {name.lower(): "" for name in names}

    def cohort(self, views: Mapping[str, pd.DataFrame], outcomes: pd.DataFrame | None) -> Cohort:
        """Return the cohort that this read has arrived at."""
        if outcomes is not None and outcomes.columns.empty:
            raise ValueError("\n".join(self.refused.values()))
        found = [c.removesuffix("_event") for c in ([] if outcomes is None else outcomes.columns)]
        for name, columns in (self.endpoints or {}).items():
            if name.lower() not in (*found, *self.refused):
                text = f"left out {name!r}, as no table has the columns {listing(columns)}."
                self.note("dropped", "endpoints=", text)
        causes: dict[str, dict[int, str]] = {name: {} for name in self.cause_columns if found}
        causes |= self.cause_labels
        for name, reason in self.refused.items():
            causes.pop(name, None)
            self.note("dropped", f"Endpoint {name!r}", f"left out. {reason}")
        unit = self.outcome_unit if found else self.time_unit
        cohort = Cohort(views, outcomes, notes=self.notes, time_unit=unit, causes=causes)
        cohort.refused |= self.refused
        return cohort

    def note(self, kind: NoteKind, source: str, text: str) -> None:
        """Record what was read, matched, skipped or dropped."""
        self.notes.append(Note(kind, source, text))


def expected_features(features: Sequence[str] | None) -> dict[str, list[str]]:
    """Group a model's columns by view; a stratum is read as a clinical column."""
    expected: dict[str, list[str]] = {}
    for view, feature in map(split_name, () if features is None else features):
        expected.setdefault(CLINICAL if view == STRATA else view, []).append(feature)
    return expected


def view_names(views: Iterable[str] | None) -> list[str] | None:
    """Return the names that a ``views`` option lists, or None for all."""
    return None if views is None else [views] if isinstance(views, str) else list(views)
