"""What the command prints: results on standard output, and all else on standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from sksurvomics.core.messages import printable

# The library's messages name its keyword arguments; these are the same on the command line.
_SPELLINGS = {
    "allow_absent": "--allow-absent",
    "categorical": "--categorical COLUMN",
    "cause": "--cause CODE",
    "causes": "--causes NAME[=COLUMN]",
    "covariates": "--covariates COLUMN",
    "decimal": "--decimal MARK",
    "drop_impossible_times": "--drop-impossible-times",
    "drop_shared": "--drop-shared",
    "encoding": "--encoding NAME",
    "endpoint": "--endpoint NAME",
    "endpoints": "--define-endpoint NAME=TIME,STATUS",
    "exclude": "--prior-exclude CANCER",
    "id_column": "--id-column COLUMN",
    "model_time_unit": "--model-time-unit UNIT",
    "outcome": "--outcome FILE",
    "patients_in": "--patients-in rows|columns",
    "platform": "--platform FILE",
    "status_codes": "--status-codes CODE=0,CODE=1",
    "subgroups": "--subgroups COLUMN",
    "time_unit": "--time-unit UNIT",
    "views": "--views NAME[=FILE]",
}
_KEYWORD = re.compile(rf"\b({'|'.join(_SPELLINGS)})=")


def say(text: str = "") -> None:
    """Print one line of results."""
    _write(printable(text), sys.stdout)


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
        tell(f"warning: {with_options(line.strip())}")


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
