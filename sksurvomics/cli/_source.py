"""The cohort that a command names, and the options that settle how it is read."""

import codecs
import functools
import inspect
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sksurvomics.cli._checks import Mistake, items
from sksurvomics.cli._console import working
from sksurvomics.core.messages import listing

if TYPE_CHECKING:
    from sksurvomics.core.cohort import Cohort

_DATASET = re.compile(r"glioma|pancancer[-_]demo|tcga[-_][a-z]+", re.IGNORECASE)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=f"Reading: {text}")


@dataclass(frozen=True)
class Source:
    """A cohort's place, and the options of ``open_cohort``."""

    name: str
    options: dict[str, Any]

    @property
    def path(self) -> Path:
        """Where the cohort is, unless it is a dataset."""
        return Path(self.name).expanduser()

    @property
    def inputs(self) -> list[Path]:
        """Every file or folder that the user named."""
        views = self.options["views"]
        files = [
            self.options["outcome"],
            self.options["platform"],
            *(views.values() if isinstance(views, dict) else ()),
        ]
        named = [Path(file).expanduser() for file in files if file]
        return [self.path, *named, *(self.path / file for file in named)]

    @property
    def title(self) -> str:
        """The cohort's name, without the folders above it."""
        return self.path.resolve().name

    def named(self, name: str) -> "Source":
        """Return another cohort, which must exist, to be read with the same options."""
        return Source(_source(name).name, self.options)

    def open(self, **options: Any) -> "Cohort":
        """Read the cohort. The user's own options take precedence over ``options``."""
        from sksurvomics.io import open_cohort

        # A download shows its own progress.
        with working("Reading") if self.path.exists() else nullcontext():
            return open_cohort(self.name, **options | {k: v for k, v in self.options.items() if v})


def choose_endpoints(cohort: "Cohort", names: list[str]) -> list[str]:
    """Return the endpoints that ``--endpoint`` names; by default the only one, or ``os``."""
    known, names = cohort.endpoints, list(dict.fromkeys(name.lower() for name in names))
    # An endpoint with a fault is never passed over for another.
    for name in names or ["os"]:
        if name in cohort.refused:
            raise ValueError(cohort.refused[name])
    if not known:
        raise ValueError("The cohort has no outcomes. Add outcome.csv, or give --outcome FILE.")
    if "all" in names or (not names and len(known) == 1 and not cohort.refused):
        return known
    if not names and "os" not in known:
        raise Mistake(f"Choose an --endpoint from {listing([*known, *cohort.refused], 20)}.")
    if unknown := [name for name in names if name not in known]:
        raise Mistake(f"Unknown endpoint {listing(unknown)}. Choose from {listing(known, 20)}.")
    return names or ["os"]


def reading_notes(*cohorts: "Cohort") -> list[str]:
    """Count the reader's warnings. They may quote IDs, and a report names no patient."""
    count = sum(note.kind == "dropped" for cohort in cohorts for note in cohort.notes)
    text = f"Reading the files gave {count} warning(s) about data left out."
    return [f"{text} The command “sksurvomics describe” lists them."] if count else []


def _source(
    cohort: Annotated[
        str,
        typer.Argument(
            metavar="COHORT",
            help="A folder or archive of tables, a download from GEO, the GDC, cBioPortal or "
            "Xena, an .xlsx or .h5mu file, or a dataset: glioma, pancancer-demo, tcga-kirc...",
        ),
    ],
    *,
    views: Annotated[
        list[str] | None, _option("NAME[=FILE]", "only these views, as in rna,clinical.")
    ] = None,
    outcome: Annotated[
        str | None, _option("FILE", "the outcome table, if it has another name or place.")
    ] = None,
    define_endpoint: Annotated[
        list[str] | None,
        _option("NAME=TIME,STATUS[,ENTRY]", "an endpoint whose columns have unusual names."),
    ] = None,
    status_codes: Annotated[
        list[str] | None,
        _option("CODE=0|1|NA", "what statuses mean, as in 1=0,2=1; 1 is an event."),
    ] = None,
    causes: Annotated[
        list[str] | None,
        _option(
            "NAME[=COLUMN]",
            "an endpoint whose status holds competing causes; or as in os=cause_of_death.",
        ),
    ] = None,
    time_unit: Annotated[
        str | None, _option("UNIT", "days, weeks, months or years, if the files do not say.")
    ] = None,
    drop_impossible_times: Annotated[
        bool,
        typer.Option(
            "--drop-impossible-times",
            help="Reading: leave out negative times, and entries at or after the exit.",
        ),
    ] = False,
    covariates: Annotated[
        list[str] | None, _option("COLUMN", "clinical columns to keep that would be left out.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _option("COLUMN", "numeric clinical columns that are categories.")
    ] = None,
    id_column: Annotated[str | None, _option("COLUMN", "the column of patient IDs.")] = None,
    patients_in: Annotated[
        list[str] | None, _option("rows|columns", "where the patients are; or as in rna=columns.")
    ] = None,
    decimal: Annotated[str | None, _option(".|,", "the decimal mark, where it is unclear.")] = None,
    platform: Annotated[
        str | None, _option("FILE", "a GEO series' GPL annotation, if it does not lie beside it.")
    ] = None,
    encoding: Annotated[str | None, _option("NAME", "the encoding, if not UTF-8.")] = None,
) -> Source:
    if not (cohort and Path(cohort).expanduser().exists()) and not _DATASET.fullmatch(cohort):
        raise Mistake(f"There is no folder, file or dataset {cohort!r}.")
    if decimal not in (None, ".", ","):
        raise Mistake(f"--decimal takes '.' or ',', not {decimal!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise Mistake(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    columns = _pairs(
        define_endpoint or [], "--define-endpoint", "os=months,died", "[^,]+(?:,[^,]+){1,2}"
    )
    codes = _pairs(items(status_codes), "--status-codes", "1=0,2=1", "[01]|NA")
    sides: Any = items(patients_in)
    if sides not in ([], ["rows"], ["columns"]):
        sides = _pairs(sides, "--patients-in", "rows, columns or rna=columns", "rows|columns")
    files: Any = items(views)
    if any("=" in entry for entry in files):
        files = _pairs(files, "--views", "rna,clinical or rna=a.csv,clinical=b.csv", ".+")
    options = {
        "views": files,
        "outcome": outcome,
        "endpoints": {name: tuple(items([pair])) for name, pair in columns.items()},
        "status_codes": {code: None if s == "NA" else int(s) for code, s in codes.items()},
        "causes": {
            name.strip(): column.strip()
            for name, _, column in (entry.partition("=") for entry in items(causes))
        },
        "time_unit": time_unit,
        "drop_impossible_times": drop_impossible_times,
        "covariates": items(covariates),
        "categorical": items(categorical),
        "id_column": id_column,
        "patients_in": sides[0] if sides and isinstance(sides, list) else sides,
        "decimal": decimal,
        "encoding": encoding,
        "platform": platform,
    }
    return Source(cohort, options)


def _pairs(entries: list[str], option: str, example: str, pattern: str) -> dict[str, str]:
    pairs = {}
    for entry in entries:
        if not (match := re.fullmatch(rf"(.+?)\s*=\s*({pattern})", entry)):
            raise Mistake(f"{option} takes entries such as {example}, not {entry!r}.")
        pairs[match[1]] = match[2]
    return pairs


def reads_cohort(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter ``source`` by the COHORT argument and the reading options."""
    shared = inspect.signature(_source).parameters
    argument, *options = shared.values()
    own = inspect.signature(command).parameters.values()
    parameters = [argument if p.name == "source" else p for p in own] + options

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        command(source=_source(**{name: values.pop(name) for name in shared}), **values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
