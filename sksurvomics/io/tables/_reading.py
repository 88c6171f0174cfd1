"""The options of one read, and the notes that it gathers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, STRATA, split_name

PathLike = str | os.PathLike[str]


@dataclass
class Reading:
    """What the caller settled, as documented in ``read_cohort``."""

    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id_column: str | None = None
    patients_in: str | Mapping[str, str] | None = None
    endpoints: Mapping[str, Sequence[str]] | None = None
    status_codes: Mapping[Any, int] | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    time_unit: str | None = None
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        for option in "covariates", "categorical":
            if isinstance(names := getattr(self, option), str):
                setattr(self, option, [names])
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        sides = self.patients_in
        stated = sides.values() if isinstance(sides, Mapping) else [sides]
        if {*stated} - {None, "rows", "columns"}:
            raise ValueError(f"patients_in must be 'rows' or 'columns', not {sides!r}.")
        if any(isinstance(p, str) or len(p) != 2 for p in (self.endpoints or {}).values()):
            raise ValueError("endpoints must map each name to (time column, status column).")
        if {*(self.status_codes or {}).values()} - {0, 1}:
            raise ValueError("status_codes must map each code to 1 (event) or 0 (censored).")

    def cohort(self, views: Mapping[str, pd.DataFrame], outcomes: pd.DataFrame | None) -> Cohort:
        """Return the cohort that this read has arrived at."""
        for name, pair in (self.endpoints or {}).items():
            if outcomes is None or f"{name.lower()}_time" not in outcomes:
                text = f"left out {name!r}, as no table has the columns {listing(pair)}."
                self.note("dropped", "endpoints=", text)
        return Cohort(views, outcomes, notes=self.notes, time_unit=self.time_unit)

    def note(self, kind: Any, source: str, text: str) -> None:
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
