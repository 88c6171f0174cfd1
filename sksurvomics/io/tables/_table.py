"""What every kind of table offers: a header, its first rows, and columns of text or numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sksurvomics.core.cohort import NoteKind
from sksurvomics.core.leaks import name_key
from sksurvomics.io.tables._cells import NumberFormat, clean
from sksurvomics.io.tables._reading import Reading

MAX_LISTED = 100  # places that one message names


class EmptyTableError(ValueError):
    """A file has no rows, which some of a portal's files may rightly lack."""


class Source:
    """A file or other source of data, which notes and errors name."""

    def __init__(self, name: str, reading: Reading):
        self.name, self.reading = name, reading

    def place(self, line: int | None = None, column: str | None = None) -> str:
        """Name the source, and a place in it."""
        return (
            self.name
            + f", line {line}" * (line is not None)
            + f", column {column!r}" * bool(column)
        )

    def fail(
        self, problem: str, *, column: str | None = None, lines: Sequence[int] = ()
    ) -> NoReturn:
        """Raise a ValueError that names the source, and every line at fault."""
        place = self.place(lines[0] if lines else None, column)
        raise ValueError(f"{place}: {problem}{every([f'line {line}' for line in lines])}")

    def note(self, kind: NoteKind, text: str) -> None:
        """Record something about this source."""
        self.reading.note(kind, self.name, text)


class Columns(NamedTuple):
    """Columns of a table: each row's line number, raw text by position, and rows × numbers."""

    lines: NDArray[np.intp]
    text: dict[int, pa.Array]
    numbers: NDArray[np.float32]


class Table(Source, ABC):
    """A table whose header has been found, and whose rows are read on demand.

    Attributes
    ----------
    header : list of str
        The column names; blank where a column has none.
    preview : list of list of str
        The first rows below the header, raw and as wide as it.
    dialect : str
        The separator, which hints at the decimal mark.
    """

    header: list[str]
    preview: list[list[str]]
    dialect: str = "\t"

    @abstractmethod
    def read(self, text: Sequence[int], numbers: Sequence[int] = ()) -> Columns:
        """Read some columns as text, and some, in the table's order, as numbers."""

    @cached_property
    def keys(self) -> list[str]:
        """The column names as ``name_key`` spells them."""
        return [name_key(name) for name in self.header]

    def text_of(self, cell: str) -> str:
        """Return a raw cell as clean text."""
        return clean(cell)

    def first_cells(self, position: int) -> list[str]:
        """Return the start of a column as clean text."""
        return [self.text_of(row[position]) for row in self.preview]

    def text(self, positions: Sequence[int] | None = None) -> pd.DataFrame:
        """Return some or all columns as clean text, indexed by line number."""
        positions = range(len(self.header)) if positions is None else positions
        frame = self.cleaned(self.read(positions))[list(positions)]
        return frame.set_axis([self.header[position] for position in positions], axis=1)

    def cleaned(self, columns: Columns) -> pd.DataFrame:
        """Return the text that was read, by line and position. A repeated cell is cleaned once."""
        cells = {}
        for position, raw in columns.text.items():
            coded = raw.dictionary_encode()
            distinct = np.array([*map(self.text_of, coded.dictionary.to_pylist())], dtype=object)
            cells[position] = distinct[coded.indices.to_numpy()]
        return pd.DataFrame(cells, columns.lines, dtype=object)

    def number_format(self, cells: Sequence[str]) -> NumberFormat:
        """Settle the decimal mark from a sample of this table's cells."""
        try:
            return NumberFormat.infer(cells, self.dialect, self.reading.decimal)
        except ValueError as error:
            self.fail(str(error))


def every(places: Sequence[str]) -> str:
    """List all the places that share a fault, so that one edit can mend them."""
    if len(places) < 2:
        return ""
    rest = ", and more" * (len(places) > MAX_LISTED)
    return f" Every such place: {', '.join(places[:MAX_LISTED])}{rest}."
