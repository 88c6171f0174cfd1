"""The options of one read, and what it finds out on the way."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

from sksurvomics.core.cohort import Note, NoteKind
from sksurvomics.core.views import CLINICAL, STRATA, split_name

PathLike = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The options that every reader takes, as documented in ``read_cohort``."""

    outcome: PathLike | None
    views: Sequence[str] | Mapping[str, PathLike] | None
    covariates: Sequence[str]
    categorical: Sequence[str]
    id_column: str | None
    patients_in: str | Mapping[str, str] | None
    endpoints: Mapping[str, Sequence[str]] | None
    status_codes: Mapping[str | int, int | None] | None
    causes: bool | Sequence[str] | Mapping[str, str] | None
    time_unit: str | None
    drop_impossible_times: bool
    decimal: str | None
    encoding: str
    features: Sequence[str] | None


@dataclass(kw_only=True)
class Reading:
    """The caller's options, and the notes that the read gathers."""

    outcome: PathLike | None = None
    views: Sequence[str] | Mapping[str, PathLike] | None = None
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
    features: Sequence[str] | None = None

    #: The portal that the files come from. They are then not the user's to correct.
    portal: str | None = None
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        for option in "views", "covariates", "categorical", "causes":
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
    def view_files(self) -> Mapping[str, PathLike]:
        """The file of each view, if ``views`` names files."""
        return self.views if isinstance(self.views, Mapping) else {}

    @property
    def only_views(self) -> list[str] | None:
        """The only views to read, or None. Files given for a portal add to its own views."""
        adds = self.portal and self.view_files
        return list(self.views) if self.views and not adds else None

    def wants(self, view: str) -> bool:
        """Say whether a view is to be read."""
        return self.only_views is None or view in self.only_views

    @cached_property
    def model_features(self) -> dict[str, list[str]]:
        """A fitted model's features by view; a stratum is read as a clinical column."""
        by_view: dict[str, list[str]] = {}
        for view, feature in map(split_name, () if self.features is None else self.features):
            by_view.setdefault(CLINICAL if view == STRATA else view, []).append(feature)
        return by_view

    @property
    def cause_columns(self) -> dict[str, str]:
        """The column of causes of each endpoint that has them; blank if it is the status."""
        if isinstance(self.causes, Mapping):
            return {name.lower(): column for name, column in self.causes.items()}
        names = self.causes if isinstance(self.causes, Sequence) else ()
        return {name.lower(): "" for name in names}

    def note(self, kind: NoteKind, source: str, text: str) -> None:
        """Record what was read, matched, skipped or dropped, once."""
        if (note := Note(kind, source, text)) not in self.notes:
            self.notes.append(note)
