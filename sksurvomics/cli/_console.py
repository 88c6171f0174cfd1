"""What the command prints: results on standard output, and all else on standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from sksurvomics.core.messages import printable

#: The options of ``read_cohort`` on the command line: flag, what follows it, type and help.
READING_OPTIONS: dict[str, tuple[str, str, Any, str]] = {
    "views": ("--views", "NAME[=FILE]", list[str], "only these views, as in rna,clinical."),
    "outcome": ("--outcome", "FILE", str, "the outcome table, if it has another name or place."),
    "endpoints": ("--define-endpoint", "NAME=TIME,STATUS[,ENTRY]", list[str], "its columns."),
    "status_codes": ("--status-codes", "CODE=0|1|NA", list[str], "as in 1=0,2=1; 1 is an event."),
    "causes": ("--causes", "NAME[=COLUMN]", list[str], "an endpoint with competing causes."),
    "time_unit": ("--time-unit", "UNIT", str, "days, weeks, months or years, if no file says."),
    "drop_impossible_times": ("--drop-impossible-times", "", bool, "such as negative ones."),
    "covariates": ("--covariates", "COLUMN", list[str], "clinical columns to keep after all."),
    "categorical": ("--categorical", "COLUMN", list[str], "numeric columns that are categories."),
    "id_column": ("--id-column", "COLUMN", str, "the column of patient IDs."),
    "patients_in": ("--patients-in", "rows|columns", list[str], "or for a view, as in rna=rows."),
    "decimal": ("--decimal", ".|,", str, "the decimal mark, where it is unclear."),
    "platform": ("--platform", "FILE", str, "a GEO series' annotation, if it lies elsewhere."),
    "encoding": ("--encoding", "NAME", str, "the encoding, if not UTF-8."),
}
# The library's messages name its keyword arguments; these are the same on the command line.
_SPELLINGS = {
    "allow_absent": "--allow-absent",
    "cause": "--cause CODE",
    "control": "--control ARM",
    "drop_shared": "--drop-shared",
    "endpoint": "--endpoint NAME",
    "exclude": "--prior-exclude CANCER",
    "given": "--given T",
    "model_time_unit": "--model-time-unit UNIT",
    "reference": "--reference COLUMN|FILE",
    "same_case_mix": "--same-case-mix",
    "subgroups": "--subgroups COLUMN",
    "training": "--trained-on COHORT",
    "trained_on": "--trained-on COHORT",
    "treated": "--treated ARM",
    **{name: " ".join(option[:2]).strip() for name, option in READING_OPTIONS.items()},
}
_KEYWORD = re.compile(rf"\b({'|'.join(_SPELLINGS)})=")


def say(text: str = "") -> None:
    """Print one line of results."""
    _write(printable(text), sys.stdout)


def say_result(result: object) -> None:
    """Print a result's tables and findings, with the options that they call for."""
    text = "\n\n".join(map(with_options, str(result).split("\n\n")))
    for line in ["", *text.splitlines(), ""]:
        say(line)


def tell(text: str) -> None:
    """Print one line about the run itself."""
    _write(printable(text), sys.stderr)


@contextmanager
def working(text: str) -> Iterator[None]:
    """In a terminal, show the time spent on work that has no steps to count."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn(text), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as spinner:
        spinner.add_task(text)
        yield


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns: the first to the left, and the others to the right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        say("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))


def with_options(message: str) -> str:
    """Add the command line's spelling of the keyword arguments that a message names."""
    options = [_SPELLINGS[name] for name in dict.fromkeys(_KEYWORD.findall(message))]
    return f"{message} [Option: {'; '.join(options)}]" if options else message


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Stand in for ``warnings.showwarning``, without the file and line of our source."""
    for line in filter(str.strip, str(message).splitlines()):
        tell(line if line.startswith("    ") else f"warning: {with_options(line.strip())}")


def describe_error(error: Exception) -> str:
    """Return an exception as one line, followed by any lines to copy into a cohort.toml."""
    if isinstance(error, typer.TyperException):
        text = getattr(error, "format_message", error.__str__)()
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename2 or error.filename or 'input or output failed'}"
    elif isinstance(error, MemoryError):
        text = "Out of memory. Use fewer --jobs or fewer --views."
    elif isinstance(error, ValueError | OSError | ImportError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error} (Set SKSURVOMICS_TRACEBACK=1 to see where.)"
    to_copy = [line for line in text.splitlines() if line.startswith("    ")]
    prose = " ".join(line.strip() for line in text.splitlines() if line not in to_copy)
    return "\n".join([with_options(prose), *to_copy])


def _write(line: str, stream: Any) -> None:
    # A redirected stream on Windows cannot encode every gene name or symbol.
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
