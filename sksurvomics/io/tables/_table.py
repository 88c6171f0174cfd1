"""One table as people save it: its separator, its header and its rows."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from sksurvomics.core.cohort import NoteKind
from sksurvomics.core.leaks import name_key
from sksurvomics.io.tables import _files
from sksurvomics.io.tables._cells import WORKBOOK, NumberFormat, clean, has_number
from sksurvomics.io.tables._files import ESCAPED, Lines
from sksurvomics.io.tables._reading import Reading

MAX_LISTED = 100
_SEPARATORS = "\t;,|"
_PREVIEW_LINES, _PREVIEW_CHARACTERS = (16, 200), 2**17
_BATCH_CHARACTERS = 2**20
_MAX_TEXT_CELLS = 50_000_000


class Table:
    """A table whose header has been found, and whose rows are read on demand.

    Attributes
    ----------
    name : str
        The file, for messages.
    header : list of str
        The column names; blank where a column has none.
    preview : list of list of str
        The first rows below the header, as wide as it.
    frame : DataFrame or None
        The typed table, where the source has one.
    """

    def __init__(
        self,
        source: Path | pd.DataFrame,
        reading: Reading,
        name: str | None = None,
        *,
        sheet: str | None = None,
        trimmed: bool = False,
    ):
        """Find the header. ``trimmed`` allows rows to leave out their last, blank cells."""
        self.reading, self.frame, self.separator = reading, None, "\t"
        self._source, self._sheet, self._trimmed = source, sheet, trimmed
        self.name = name or source.name
        if isinstance(source, pd.DataFrame):
            self.frame = source
        elif not source.is_file():
            raise FileNotFoundError(f"There is no file {source}.")
        elif source.suffix.lower() == ".parquet":
            self.frame = _files.parquet_frame(source)
        elif source.suffix.lower() == ".xlsx":
            self._sheet, self._trimmed = sheet or self._first_sheet(source), True
        else:
            self.separator = _separator(_preview(_files.text_lines(source, reading.encoding)))
        self.dialect = WORKBOOK if self._sheet else self.separator
        self._find_header()

    def place(self, line: int | None = None, column: str | None = None) -> str:
        """Name the file, and a place in it."""
        return (
            self.name
            + f", line {line}" * (line is not None)
            + f", column {column!r}" * bool(column)
        )

    def fail(self, problem: str, line: int | None = None, column: str | None = None) -> NoReturn:
        """Raise a ValueError that names the file and the place."""
        raise ValueError(f"{self.place(line, column)}: {problem}")

    def note(self, kind: NoteKind, text: str) -> None:
        """Record something about this table."""
        self.reading.note(kind, self.name, text)

    def text_of(self, cell: str) -> str:
        """Return a raw cell as clean text."""
        return clean(cell.replace(ESCAPED, self.separator))

    @cached_property
    def keys(self) -> list[str]:
        """The column names as ``name_key`` spells them."""
        return [name_key(name) for name in self.header]

    def number_format(self, cells: Sequence[str]) -> NumberFormat:
        """Settle the decimal mark from a sample of this table's cells."""
        try:
            return NumberFormat.infer(cells, self.dialect, self.reading.decimal)
        except ValueError as error:
            self.fail(str(error))

    def batches(self) -> Iterator[tuple[NDArray[np.intp], pa.Array]]:
        """Yield line numbers, and those rows' raw cells as one flat array."""
        numbers: list[int] = []
        lines: list[str] = []
        size = n_rows = characters = 0
        with closing(self._lines()) as source:
            for number, line in source:
                if number > self._header_line and self._is_row(line):
                    numbers.append(number)
                    lines.append(line)
                    size += len(line) + len(self.header)
                    if size > _BATCH_CHARACTERS:
                        n_rows += len(lines)
                        characters += sum(map(len, lines))
                        self._check_size(n_rows, characters)
                        yield np.array(numbers), self._split(numbers, lines)
                        numbers, lines, size = [], [], 0
        if lines:
            yield np.array(numbers), self._split(numbers, lines)

    def column(self, cells: pa.Array, position: int) -> list[str]:
        """Return one column of a batch as clean text."""
        coded = cells.take(np.arange(position, len(cells), len(self.header))).dictionary_encode()
        texts = [self.text_of(cell) for cell in coded.dictionary.to_pylist()]
        return [texts[code] for code in coded.indices.to_pylist()]

    def text(self, positions: Sequence[int] | None = None) -> pd.DataFrame:
        """Return some or all columns as clean text, indexed by line number."""
        positions = range(len(self.header)) if positions is None else positions
        lines: list[int] = []
        columns: list[list[str]] = [[] for _ in positions]
        for numbers, cells in self.batches():
            lines.extend(numbers.tolist())
            if len(lines) * len(positions) > _MAX_TEXT_CELLS:
                self.fail(f"it is past the limit of {_MAX_TEXT_CELLS:,} cells for a table of text.")
            for column, position in zip(columns, positions, strict=True):
                column.extend(self.column(cells, position))
        names = [self.header[position] for position in positions]
        return pd.DataFrame(np.array(columns, dtype=object).T, lines, names, dtype=object)

    def _first_sheet(self, path: Path) -> str:
        first, *others = _files.sheet_names(path) or self.fail("no sheet holds a table.")
        if others:
            self.note(
                "skipped", f"only {first!r} is read, of {len(others) + 1} sheets with tables."
            )
        return first

    def _lines(self) -> Lines:
        if self.frame is not None:
            return _files.frame_lines(self.frame)
        if self._sheet is not None:
            return _files.sheet_lines(self._source, self._sheet)
        lines = _files.text_lines(self._source, self.reading.encoding)
        return _files.unquoted(lines, self.separator, self.name)

    def _is_row(self, line: str) -> bool:
        """Tell rows from blank lines and from remarks such as a closing code fence."""
        if line.startswith(("#", "```")) and self.separator not in line:
            return False
        return line[:1].isalnum() or bool(line.lstrip(f"{self.separator} \t\xa0\x1a"))

    def _find_header(self) -> None:
        lines = [(n, line) for n, line in _preview(self._lines()) if self._is_row(line)]
        if not lines:
            self.fail("it is empty. Export it again, or remove it.")
        rows = [line.split(self.separator) for _, line in lines]
        typed = self.frame is not None
        at = 0 if typed else _header_position(rows)
        self._header_line, header, rows = lines[at][0], rows[at], rows[at + 1 :]
        if not rows:
            self.fail("it has a header but no rows. Export it again, or remove it.")
        if _lacks_corner(header, rows):
            header = ["", *header]
        self.header = [self.text_of(cell) for cell in header]
        while len(self.header) > 1 and not self.header[-1] and not typed:
            self.header.pop()
        width = len(self.header)
        self.preview = [row[:width] + [""] * (width - len(row)) for row in rows]
        if at and not lines[at - 1][1].startswith("#"):
            self.note(
                "skipped", f"the header is line {self._header_line}; what is above is left out."
            )

    def _split(self, numbers: list[int], lines: list[str]) -> pa.Array:
        # Built from its buffers, the array costs a third of what Arrow's own split does.
        text = self.separator.join([*map(self._fitted, numbers, lines), ""]).encode()
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(self.separator))
        offsets = np.zeros(len(ends) + 1, dtype=np.int32)
        np.subtract(ends, np.arange(len(ends)), out=offsets[1:], casting="same_kind")
        cells = text.translate(None, self.separator.encode())
        return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(cells))

    def _fitted(self, number: int, line: str) -> str:
        """Return a line with as many cells as the header, if only blank ones are in question."""
        count, width = line.count(self.separator) + 1, len(self.header)
        if count == width or (count < width and self._trimmed):
            return line + self.separator * (width - count)
        line, *surplus = line.rsplit(self.separator, max(count - width, 0))
        if count < width or "".join(surplus).strip():
            self.fail(
                f"the row that starts {line[:30]!r} has {count} cells, but the header names "
                f"{width}. Look for a file cut short, a footnote, an unnamed column, or a "
                f"{self.separator!r} inside a value that has no quotes.",
                number,
            )
        return line

    def _check_size(self, n_rows: int, characters: int) -> None:
        rows: float = n_rows
        if self.frame is None and self._sheet is None and characters > _files.PROJECT_AFTER:
            rows *= max(1, 0.9 * self._source.stat().st_size / characters)  # a low estimate
        _files.check_cells(rows * len(self.header), self.name)


def every(places: Sequence[str]) -> str:
    """List all the places that share a fault, so that one edit can mend them."""
    rest = f" and {len(places) - MAX_LISTED} more" * (len(places) > MAX_LISTED)
    return f"All {len(places)} such places: {', '.join(places[:MAX_LISTED])}{rest}."


def _preview(lines: Lines) -> list[tuple[int, str]]:
    fewest, most = _PREVIEW_LINES
    kept, size = [], 0
    with closing(lines):
        for number, line in islice((item for item in lines if item[1].strip()), most):
            kept.append((number, line))
            size += len(line)
            if len(kept) >= fewest and size > _PREVIEW_CHARACTERS:
                break
    return kept


def _separator(preview: list[tuple[int, str]]) -> str:
    """Return the separator that gives the most lines the same number of cells."""
    lines = [line for _, line in preview if not line.startswith("#")]

    def agreement(separator: str) -> int:
        widths = Counter(_width(line, separator) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def _width(line: str, separator: str) -> int:
    if '"' not in line or separator not in line:
        return line.count(separator) + 1
    try:
        return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # a long line is one oversized cell under the wrong separator
        return 1


def _lacks_corner(header: list[str], rows: list[list[str]]) -> bool:
    """Say whether the header leaves out the row names' cell, as R's write.table does."""
    longer = all(len(row) == len(header) + 1 for row in rows)
    return longer and bool(header[0].strip()) and any(row[-1].strip() for row in rows)


def _header_position(rows: list[list[str]]) -> int:
    """Return the first row that names the columns, passing over comments and titles."""
    filled = [len(row) - row.count("") - row.count(" ") for row in rows]
    start = next((i for i, row in enumerate(rows) if not row[0].startswith("#")), 0)
    usual = median_high(filled[(start + len(rows)) // 2 :])
    candidates = [
        i
        for i in range(start, len(rows))
        if filled[i] + (not rows[i][0].strip()) > max(usual / 2, 1)
    ]
    for i in candidates:
        if i != candidates[0] and has_number(rows[i]):
            break  # the data have begun
        below = rows[i + 1 :]
        # A title can be one cell short too, but then a row of names comes before the numbers.
        names_below = bool(below) and not has_number(below[0]) and any(map(has_number, below))
        corner = not rows[i][0].strip() or (_lacks_corner(rows[i], below) and not names_below)
        if filled[i] + corner >= usual:
            return i
    return candidates[0] if candidates else start
