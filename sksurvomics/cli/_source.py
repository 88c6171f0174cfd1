"""The cohorts that a command names, and the options that settle how they are read."""

import encodings
import functools
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake, is_among, items
from sksurvomics.cli._console import READING_OPTIONS, tell, working
from sksurvomics.core.messages import listing

if TYPE_CHECKING:
    from sksurvomics.core.cohort import Cohort

_COHORT = Argument(
    metavar="COHORT",
    help="A folder or archive of tables, a download from GEO, the GDC, cBioPortal or Xena, an "
    ".xlsx or .h5mu file, or a dataset: glioma, pancancer-demo, tcga-kirc...",
)


@dataclass(frozen=True)
class Source:
    """A cohort's place and the reading options. Those ``shared`` by several yield to its own."""

    name: str
    options: dict[str, Any]
    shared: bool = False

    def __post_init__(self) -> None:
        is_dataset = self.name.lower().replace("_", "-") in ("glioma", "pancancer-demo")
        is_tcga = self.name[:4].lower() == "tcga" and self.name[5:].isalpha()
        if not (is_dataset or is_tcga or (self.name and self.path.exists())):
            raise Mistake(f"There is no folder, file or dataset {self.name!r}.")

    @property
    def path(self) -> Path:
        """Where the cohort is, unless it is a dataset."""
        return Path(self.name).expanduser()

    @property
    def inputs(self) -> list[Path]:
        """Every file or folder that the user named."""
        views = self.options.get("views")
        files = [*map(self.options.get, ("outcome", "platform"))]
        files += views.values() if isinstance(views, dict) else ()
        named = [Path(file).expanduser() for file in files if file]
        return [self.path, *named, *(self.path / file for file in named)]

    @property
    def title(self) -> str:
        """The cohort's name, without the folders above it."""
        return self.path.resolve().name

    def open(self, **defaults: Any) -> "Cohort":
        """Read the cohort. The user's options and its ``cohort.toml`` override ``defaults``."""
        with working("Reading") if self.path.exists() else nullcontext():  # downloads have a bar
            if self.shared:
                return sk.io.open_cohort(self.name, defaults | self.options)
            return sk.io.open_cohort(self.name, defaults, **self.options)


def reads_cohort(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter ``source`` by the COHORT argument and the reading options."""
    parameters = [
        p.replace(annotation=Annotated[str, _COHORT]) if p.name == "source" else p
        for p in signature(command).parameters.values()
    ]
    for name, (flag, metavar, kind, text) in READING_OPTIONS.items():
        option = Annotated[kind | None, Option(flag, metavar=metavar, help=f"Reading: {text}")]  # type: ignore[valid-type]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option))

    @functools.wraps(command)
    def wrapper(source: str, **values: Any) -> None:
        given = {name: values.pop(name) for name in READING_OPTIONS}
        options = {name: _parsed(name, value) for name, value in given.items() if value}
        command(source=Source(source, options), **values)

    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _parsed(name: str, value: Any) -> Any:
    """Return an option as ``read_cohort`` takes it, or say what its flag takes."""
    flag, metavar, kind, _ = READING_OPTIONS[name]
    entries = items(value) if kind == list[str] and name != "endpoints" else value
    parts = [entry.partition("=") for entry in entries] if kind == list[str] else []
    pairs = {key.strip(): text.strip() for key, _, text in parts}
    is_valid = True
    if name == "endpoints":
        entries = {key: items([text]) for key, text in pairs.items()}
        is_valid = all(len(columns) in (2, 3) for columns in entries.values())
    elif name == "status_codes":
        entries = {key: {"0": 0, "1": 1}.get(text) for key, text in pairs.items()}
        is_valid = set(pairs.values()) <= {"0", "1", "NA"}
    elif name == "patients_in":
        entries = pairs if all(pairs.values()) else entries[0]
        is_valid = {text or key for key, text in pairs.items()} <= {"rows", "columns"}
    elif name == "causes" or (name == "views" and any(pairs.values())):
        entries, is_valid = pairs, name == "causes" or all(pairs.values())
    elif name == "decimal":
        is_valid = value in (".", ",")
    elif name == "encoding" and not encodings.search_function(value.lower()):
        raise Mistake(f"Unknown --encoding {value!r}. Try cp1252 or utf-16.")
    if not is_valid:
        raise Mistake(f"{flag} takes {metavar}, not {value!r}.")
    return entries


def all_sources(
    first: Source, more: Sequence[str] | None, shared: bool = False
) -> dict[str, Source]:
    """Return every cohort that a command names, by name. They share the reading options."""
    sources: list[Source] = []
    for name in first.name, *(more or ()):
        source = Source(name, first.options, shared or bool(more))
        if any(name == other.name or is_among(source.path, [other.path]) for other in sources):
            raise Mistake(f"The cohort {name!r} is given twice.")
        sources.append(source)
    if len({source.title for source in sources}) == len(sources):
        return {source.title: source for source in sources}
    # A name goes into the saved model, so it never holds the whole path.
    return {f"{source.title} ({k})": source for k, source in enumerate(sources, start=1)}


class Opened(NamedTuple):
    """One cohort or a combined one, with each chosen endpoint's cause, and notes for its page."""

    cohort: "Cohort"
    causes: dict[str, int | None]
    sample_weight: Any
    notes: list[str]


def open_together(
    sources: dict[str, Source],
    endpoints: list[str] | None,
    joined: list[str],
    cause: str | None,
    exclude: list[str],
    weights: str | None,
) -> Opened:
    """Read and combine the cohorts. With None for ``endpoints``, they may have no outcomes."""
    from sksurvomics.evaluation import take_weights

    if joined and (endpoints or len(sources) == 1):
        raise Mistake("--join-endpoints is for several cohorts, and takes the place of --endpoint.")
    cohorts = {name: source.open(causes=bool(cause)) for name, source in sources.items()}
    joined, read = [name.lower() for name in joined], list(cohorts.values())
    pooled, chosen = {"_or_".join(joined): joined} if joined else {}, []
    if len(cohorts) > 1:
        read.append(sk.combine_cohorts(cohorts, endpoints=pooled))
    cohort, notes = read[-1], reading_notes(*read)
    if endpoints is not None or cause or cohort.endpoints or cohort.refused:
        chosen = _choose_endpoints(cohort, [*pooled] or endpoints or [])
    cohort, sample_weight = take_weights(excluding(exclude, cohort)[0], weights)
    if len(cohorts) > 1:
        for choices in pooled.values() or [[endpoint] for endpoint in chosen]:
            _check_endpoint(cohorts, choices)
        partial = _partial_columns(cohort)
        for note in *read[-1].notes, *partial:
            tell(str(note))
        notes += partial
    causes = {name: _chosen_cause(cohort, name, cause, chosen) for name in chosen}
    return Opened(cohort, causes, sample_weight, notes)


def _check_endpoint(cohorts: dict[str, "Cohort"], choices: list[str]) -> None:
    for title, own in cohorts.items():
        first = next((name for name in choices if name in (*own.refused, *own.endpoints)), None)
        if first in own.refused:  # an endpoint with a fault is never passed over for another
            raise ValueError(f"{title}: {own.refused[first]}")
        if first is None:
            raise Mistake(
                f"The cohort {title!r} lacks the endpoint {listing(choices)}. Leave it out, or "
                f"use --join-endpoints {','.join([*choices, *own.endpoints[:1]])}."
            )


def _partial_columns(combined: Any) -> list[str]:
    """Name the clinical columns that not every cohort has, such as one study's batches."""
    found = []
    for name, column in combined.views.get("clinical", {}).items():
        having = combined.origin[column.dropna().index].unique()
        if len(having) < combined.origin.nunique():
            found.append(f"{name!r} ({', '.join(having)})")
    text = f"Only some cohorts have the clinical column(s) {', '.join(found)}."
    return [f"{text} A model uses them too, unless you --exclude them."] if found else []


def _choose_endpoints(cohort: "Cohort", names: list[str]) -> list[str]:
    """Return the endpoints that ``--endpoint`` names; by default the only one, or ``os``."""
    from sksurvomics.evaluation import choose_endpoint

    if "all" in map(str.lower, names):
        return cohort.endpoints or [choose_endpoint(cohort)]
    try:
        chosen = dict.fromkeys(choose_endpoint(cohort, name) for name in names)
        return list(chosen) or [choose_endpoint(cohort)]
    except ValueError as error:
        if not cohort.endpoints or str(error) in cohort.refused.values():  # a fault of the data
            raise
        raise Mistake(str(error)) from None


def _chosen_cause(
    cohort: "Cohort", endpoint: str, cause: str | None, among: list[str]
) -> int | None:
    """Return the code of ``--cause``, which is for those of some endpoints that have causes."""
    if endpoint in cohort.causes and cause is None:
        choices = listing(cohort.causes[endpoint].values(), 20)
        raise Mistake(f"{endpoint} has competing causes. Choose a --cause from {choices}.")
    if cause is not None and (endpoint in cohort.causes or not cohort.causes.keys() & among):
        return cohort.cause_code(endpoint, cause)
    return None


def excluding(names: Sequence[str], *cohorts: "Cohort") -> list["Cohort"]:
    """Apply ``--exclude`` to each cohort. One of them at least must have each column."""
    result = list(cohorts)
    for name in names:
        errors = []
        for at, cohort in enumerate(result):
            try:
                result[at] = cohort.exclude(name)
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(result):
            raise Mistake(f"--{errors[0]}")
    return result


def warn_of_dropped(cohort: "Cohort", prefix: str = "") -> None:
    """Give the reader's warnings, for a cohort that was read without them."""
    from sksurvomics.core.cohort import ReadWarning

    for note in cohort.notes:
        if note.kind == "dropped":
            warnings.warn(f"{prefix}{note}", ReadWarning, stacklevel=1)


def reading_notes(*cohorts: "Cohort") -> list[str]:
    """Count the reader's warnings. They may quote IDs, and a report names no patient."""
    count = sum(note.kind == "dropped" for cohort in cohorts for note in cohort.notes)
    text = f"Reading the files gave {count} warning(s) about data left out."
    return [f"{text} The command “sksurvomics describe” lists them."] if count else []
