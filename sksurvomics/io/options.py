"""The options of a read, from the caller and from ``cohort.toml``, and what the read finds out."""

import encodings
import os
import tomllib
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, get_origin

from sksurvomics.core.cohort import Note, NoteKind
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.recoding import check_declarations, check_values, plain_name, toml_lines
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.core.views import CLINICAL, STRATA, split_name

PathLike = str | os.PathLike[str]
MAX_LISTED = 100  # places that one message names


class AmbiguityError(ValueError):
    """Files can be read in more than one way. The message ends with lines that would settle it."""


def _are_endpoints(endpoints: Mapping[str, Any]) -> bool:
    """Say whether each has a time or a pair of them, a status, and perhaps an entry."""
    return all(
        name
        and len(columns) in (2, 3)
        and (isinstance(columns[0], str) or len(columns[0]) == 2)
        and all(isinstance(column, str) for column in columns[1:])
        for name, columns in endpoints.items()
    )


def _is_encoding(name: str) -> bool:
    return getattr(encodings.search_function(name.lower()), "_is_text_encoding", False)


_Names = Sequence[str]
_Side = Literal["rows", "columns"]


@dataclass(kw_only=True)
class Reading:
    """The options of ``read_cohort``, each with its check, and what one read finds out."""

    outcome: Annotated[PathLike | None, "a file"] = None
    platform: Annotated[PathLike | None, "a file"] = None
    views: Annotated[_Names | Mapping[str, PathLike], "a list of views, or each one's file"] = ()
    covariates: Annotated[_Names, "a list of columns"] = ()
    categorical: Annotated[_Names, "a list of columns"] = ()
    features: Annotated[_Names, "a list of columns"] = ()
    id_column: Annotated[str | None, "a column"] = None
    measure: Annotated[str, "a column"] = "unstranded"
    log_ratio: Annotated[
        Literal["sample/reference", "ch1/ch2", "ch2/ch1"] | None,
        "'sample/reference', 'ch1/ch2' or 'ch2/ch1'",
    ] = None
    columns: Annotated[Mapping[str, Any], "a mapping"] = field(default_factory=dict)
    patients_in: Annotated[_Side | Mapping[str, _Side] | None, "'rows' or 'columns'"] = None
    endpoints: Annotated[
        Mapping[str, Sequence[Any]], "names, with (time column, status column)", _are_endpoints
    ] = field(default_factory=dict)
    status_codes: Annotated[
        Mapping[Any, Literal[0, 1, "", None]], "codes, with 1 (event), 0 (censored) or ''"
    ] = field(default_factory=dict)
    causes: Annotated[bool | _Names | Mapping[str, str], "a list of endpoints"] = ()
    time_unit: Annotated[str | None, f"in {listing(DAYS)}", lambda u: unit_name(u) in DAYS] = None
    drop_impossible_times: Annotated[Literal[True, False], "true or false"] = False
    decimal: Annotated[Literal[".", ","] | None, "'.' or ','"] = None
    encoding: Annotated[str, "an encoding, such as 'cp1252'", _is_encoding] = "utf-8"

    #: The portal that the files come from. They are then not the user's to correct.
    portal: str | None = None
    #: Where the cohort's own options are, or would be. Blank where there is no such place.
    file: Path = Path()
    notes: list[Note] = field(default_factory=list)
    #: The views that the files hold, whether they are read or not.
    offered: list[str] = field(default_factory=list)
    #: The options that the files made plain.
    understood: dict[str, Any] = field(default_factory=dict)
    #: What the files left open, each with our best guess.
    questions: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for option in "views", "covariates", "categorical", "causes":
            if isinstance(names := getattr(self, option), str):
                setattr(self, option, [names])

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
        """Take note that the files hold a view, and say whether it is to be read."""
        self.offered.append(view)
        return self.only_views is None or view in self.only_views

    @cached_property
    def model_features(self) -> dict[str, list[str]]:
        """A fitted model's features by view; a stratum is read as a clinical column."""
        by_view: dict[str, list[str]] = {}
        for view, feature in map(split_name, self.features):
            by_view.setdefault(CLINICAL if view == STRATA else view, []).append(feature)
        return by_view

    @property
    def cause_columns(self) -> dict[str, str]:
        """The column of causes of each endpoint that has them; blank if it is the status."""
        if isinstance(self.causes, Mapping):
            return {name.lower(): column for name, column in self.causes.items()}
        return {} if isinstance(self.causes, bool) else {name.lower(): "" for name in self.causes}

    def declared(self, column: str) -> Mapping[str, Any]:
        """Return what ``columns`` says of a file's column, once ``assemble`` has found them all."""
        return self.columns.get(plain_name(column), {})

    def note(self, kind: NoteKind, source: str, text: str) -> None:
        """Record what was read, matched, skipped or dropped, once."""
        if (note := Note(kind, source, text)) not in self.notes:
            self.notes.append(note)

    def ask(self, problem: str, guess: Mapping[str, Any]) -> ValueError:
        """Return the error for a problem, with any options that would settle it."""
        if not guess or not self.file.name:
            return ValueError(problem)
        self.questions.append((problem, guess))
        advice = f"# Our best guess, to check and put in {printable(self.file.name)}:"
        return AmbiguityError(f"{problem}\n    {advice}\n{toml_lines(guess)}")


class Source:
    """A file or other source of data, which notes and errors name."""

    def __init__(self, name: str, reading: Reading):
        self.name, self.reading = name, reading

    def place(self, lines: Sequence[int] = (), column: str | None = None) -> str:
        """Name the source, the first of some lines in it, and a column."""
        parts = [self.name, *(f"line {line}" for line in lines[:1])]
        return ", ".join([*parts, f"column {column!r}"] if column else parts)

    def fail(
        self,
        problem: str,
        *,
        column: str | None = None,
        lines: Sequence[int] = (),
        guess: Mapping[str, Any] | None = None,
    ) -> NoReturn:
        """Raise a ValueError that names the source, every line at fault, and any best guess."""
        places = every([f"line {line}" for line in lines])
        raise self.reading.ask(f"{self.place(lines, column)}: {problem}{places}", guess or {})

    def note(self, kind: NoteKind, text: str, guess: Mapping[str, Any] | None = None) -> None:
        """Record something about this source, with any options that would settle it."""
        self.reading.note(kind, self.name, str(self.reading.ask(text, guess or {})))


def every(places: Sequence[str]) -> str:
    """List all the places that share a fault, so that one edit can mend them."""
    if len(places) < 2:
        return ""
    rest = ", and more" if len(places) > MAX_LISTED else ""
    return f" Every such place: {', '.join(places[:MAX_LISTED])}{rest}."


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are given, and refuse a misspelt name or a wrong value."""
    kinds = {n: k for n, k in Reading.__annotations__.items() if get_origin(k) is Annotated}
    given = {name: v for name, v in options.items() if v is not None or name not in kinds}
    check_values(given, kinds)
    check_declarations(given.get("columns", {}))
    return {name: v for name, v in given.items() if not isinstance(v, Sized) or len(v)}


def read_options(file: Path) -> dict[str, Any]:
    """Return the options in a ``cohort.toml``. Files that it names are sought beside it."""

    def beside(name: str) -> PathLike:
        return (file.parent / name).absolute() if (file.parent / name).exists() else name

    try:
        options = check_options(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except UnicodeError:
        raise ValueError(f"{file.name} is not UTF-8 text. Save it as that.") from None
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from None
    if isinstance(views := options.get("views"), Mapping):
        options["views"] = {view: beside(name) for view, name in views.items()}
    return options | {
        key: beside(options[key]) for key in ("outcome", "platform") if key in options
    }


def joined_options(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Join sets of options. Their mappings add up, and otherwise a later one wins."""
    options: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        adds_up = isinstance(value, Mapping) and isinstance(options.get(name), Mapping)
        options[name] = {**options[name], **value} if adds_up else value
    return options
