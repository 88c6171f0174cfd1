"""The options of a read, from the caller and from ``cohort.toml``, and what the read finds out."""

import codecs
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NoReturn, get_origin

from sksurvomics.core.cohort import Note, NoteKind
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.recoding import Declarations, check_declarations, choices, toml_lines
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.core.views import CLINICAL, STRATA, split_name

PathLike = str | os.PathLike[str]
MAX_LISTED = 100  # places that one message names


class AmbiguityError(ValueError):
    """Files can be read in more than one way. The message ends with lines that would settle it."""


def _entries(value: Any) -> list[Any]:
    """Return the values of a mapping, the items of a list, or else the value itself."""
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _are_texts(value: Any) -> bool:
    return all(map(_is_text, _entries(value)))


def _are_endpoints(value: Any) -> bool:
    def is_endpoint(columns: list[Any]) -> bool:
        return len(columns) in (2, 3) and _are_texts(columns[0]) and _are_texts(columns[1:])

    return isinstance(value, Mapping) and all(is_endpoint(_entries(c)) for c in value.values())


def _is_one_of(*allowed: Any) -> Callable[[Any], bool]:
    return lambda value: all(entry in allowed for entry in _entries(value))


def _are_codes(value: Any) -> bool:
    return isinstance(value, Mapping) and _is_one_of(0, 1, None, "")(value)


_File = Annotated[PathLike | None, _is_text, "a file"]
_Column = Annotated[str | None, _is_text, "a column"]
_Columns = Annotated[Sequence[str], _are_texts, "a list of columns"]


@dataclass(kw_only=True)
class Reading:
    """The options of ``read_cohort``, each with its check, and what one read finds out."""

    outcome: _File = None
    platform: _File = None
    views: Annotated[Sequence[str] | Mapping[str, PathLike], _are_texts, "names or files"] = ()
    covariates: _Columns = ()
    categorical: _Columns = ()
    features: _Columns = ()
    id_column: _Column = None
    measure: _Column = "unstranded"
    columns: Annotated[Declarations | None, lambda v: isinstance(v, Mapping), "a mapping"] = None
    patients_in: Annotated[Any, _is_one_of("rows", "columns"), "'rows' or 'columns'"] = None
    endpoints: Annotated[Any, _are_endpoints, "names, with (time column, status column)"] = None
    status_codes: Annotated[Any, _are_codes, "codes, with 1 (event), 0 (censored) or ''"] = None
    causes: Annotated[Any, lambda v: v in (True, False) or _are_texts(v), "endpoints"] = ()
    time_unit: Annotated[str | None, lambda v: unit_name(v) in DAYS, f"one of {listing(DAYS)}"] = (
        None
    )
    drop_impossible_times: Annotated[bool, _is_one_of(True, False), "true or false"] = False
    decimal: Annotated[str | None, _is_one_of(".", ","), "'.' or ','"] = None
    encoding: Annotated[str, codecs.lookup, "an encoding, such as 'cp1252'"] = "utf-8"

    #: The portal that the files come from. They are then not the user's to correct.
    portal: str | None = None
    #: Where the cohort's own options are, or would be. Blank where there is no such place.
    file: Path = Path()
    notes: list[Note] = field(default_factory=list)
    #: The common name of each of a portal's columns that has one.
    renamed: dict[str, str] = field(default_factory=dict)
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
        """Say whether a view is to be read."""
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

    def declared(self, *names: str) -> Mapping[str, Any]:
        """Return what ``columns`` says of a column that goes by any of these names."""
        keys = set(map(name_key, names))
        return next((said for n, said in (self.columns or {}).items() if name_key(n) in keys), {})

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
    rules = {
        n: kind.__metadata__
        for n, kind in Reading.__annotations__.items()
        if get_origin(kind) is Annotated
    }
    for name, value in options.items():
        if name not in rules:
            raise ValueError(f"There is no option {name!r}. {choices(name, rules)}")
        is_valid, wanted = rules[name]
        with suppress(LookupError, TypeError, AttributeError):
            if value is None or is_valid(value):
                continue
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")
    check_declarations(options.get("columns") or {})
    return {name: value for name, value in options.items() if value is not None and _entries(value)}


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
