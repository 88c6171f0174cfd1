"""A table's header and columns, from a text file, a worksheet, a Parquet file or a frame.

Text is split into cells by Arrow. Arrow's own CSV reader builds an array for each column of each
block, which on omics tables takes several times the memory or the time. Nor can it number lines,
or pad a row that ends early.
"""

import csv
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sksurvomics.core.leaks import name_key
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.options import MAX_LISTED, PathLike, Reading, Source, every
from sksurvomics.io.tables.cells import WORKBOOK, NumberFormat, clean, has_number, not_a_number
from sksurvomics.io.tables.files import (
    ESCAPED,
    Blocks,
    check_bytes,
    check_cells,
    existing,
    lines_of,
    sheet_blocks,
    sheet_names,
    text_blocks,
    unquoted,
)

_FEWEST_ROWS, _PREVIEW_ROWS = 16, 200
_PREVIEW_SIZE = 2**17  # characters, or cells of a Parquet file
_AGAIN = "Export it again, or remove it."
_FORMAT_SAMPLE = 2_000
_MAX_TEXT_CELLS = 50_000_000
_SEPARATORS = "\t;,|"
_BATCH_CELLS = 2**21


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
        return NumberFormat.infer(cells, self.dialect, self)


class FrameTable(Table):
    """A DataFrame's columns, as text."""

    def __init__(self, frame: pd.DataFrame, reading: Reading, name: str):
        super().__init__(name, reading)
        if not len(frame):
            self.fail(f"it has a header but no rows. {_AGAIN}")
        self._cells = [_as_text(column.tolist()) for _, column in frame.items()]
        self.header = [clean(str(column)) for column in frame.columns]
        self.preview = [*map(list, islice(zip(*self._cells, strict=True), _PREVIEW_ROWS))]

    def read(self, text: Sequence[int], numbers: Sequence[int] = ()) -> Columns:
        """Read some columns as text. No assay comes as such a table."""
        lines = np.arange(len(self._cells[0])) + 2
        cells = {at: pa.array(self._cells[at], pa.string()) for at in text}
        return Columns(lines, cells, np.empty((len(lines), 0), np.float32))


class ParquetTable(Table):
    """A Parquet file, with its index first. It is never all in memory beside the result."""

    def __init__(self, path: Path, reading: Reading, name: str):
        super().__init__(name, reading)
        self._path = path
        with self._open() as file:
            schema, self._lines = file.schema_arrow, np.arange(file.metadata.num_rows) + 2
        check_bytes(4 * len(self._lines) * len(schema), name)
        if not len(self._lines):
            self.fail(f"it has a header but no rows. {_AGAIN}")
        # pandas stores an index as columns, or only describes it if it counts up evenly.
        stored = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in stored if isinstance(index, dict) and index["name"]]
        self._ranges = {
            r["name"]: pa.array(range(r["start"], r["stop"], r["step"])) for r in ranges
        }
        index = [*self._ranges, *(index for index in stored if isinstance(index, str))]
        self._names = [*index, *(column for column in schema.names if column not in index)]
        self.header = ["" if n.startswith("__index_level_") else clean(n) for n in self._names]
        # Only the columns that may hold text or IDs are previewed. A 0 stands for other numbers.
        numbers = {
            f.name for f in schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)
        }
        id_names = {*ID_COLUMNS, name_key(reading.id_column)}
        labels = [
            at
            for at, column in enumerate(self._names)
            if at < 3 or column not in numbers or self.keys[at] in id_names
        ]
        n_shown = min(
            len(self._lines), _PREVIEW_ROWS, max(_FEWEST_ROWS, _PREVIEW_SIZE // len(self._names))
        )
        self.preview = [["0"] * len(self._names) for _ in range(n_shown)]
        for at, column in self._columns(labels):
            for row, cell in zip(self.preview, _as_text(column[:n_shown].to_pylist()), strict=True):
                row[at] = cell

    def read(self, text: Sequence[int], numbers: Sequence[int] = ()) -> Columns:
        """Read some columns as text, and some as numbers, a few columns at a time."""
        cells = {at: pa.array(_as_text(column.to_pylist())) for at, column in self._columns(text)}
        values = np.empty((len(self._lines), len(numbers)), dtype=np.float32, order="F")
        for j, (position, column) in enumerate(self._columns(numbers)):
            values[:, j] = self._numbers(column, self.header[position])
        return Columns(self._lines, cells, values)

    def _numbers(self, column: pa.ChunkedArray, name: str) -> NDArray[np.floating]:
        if (values := np.asarray(column)).dtype.kind in "biuf":
            return values
        cells = pd.Series(_as_text(column.to_pylist()), self._lines)
        numbers, bad = self.number_format(cells.head(_PREVIEW_ROWS)).read(cells)
        if len(bad):
            self.fail(not_a_number(bad.iloc[0]), column=name, lines=bad.index.tolist())
        return numbers.to_numpy()

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self._path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} is damaged or not a Parquet file ({error}).") from None

    def _columns(self, positions: Sequence[int]) -> Iterator[tuple[int, pa.ChunkedArray]]:
        with self._open() as file:
            step = max(_BATCH_CELLS // len(self._lines), 1)
            for start in range(0, len(positions), step):
                names = {at: self._names[at] for at in positions[start : start + step]}
                batch = file.read([name for name in names.values() if name not in self._ranges])
                for at, name in names.items():
                    yield at, self._ranges[name] if name in self._ranges else batch[name]
        pa.default_memory_pool().release_unused()


def _as_text(cells: Iterable[object]) -> list[str]:
    return ["" if pd.isna(cell) is True else str(cell) for cell in cells]


class EmptyTableError(ValueError):
    """A file has no rows, which some of a portal's files may rightly lack."""


class TextTable(Table):
    """A table of separated cells.

    Parameters
    ----------
    path, reading, name
        The file, the options of the read, and what messages call the table.
    sheet : str, optional
        The worksheet, if the file is a workbook.
    trimmed : bool
        Whether rows may leave out their last, blank cells.
    header : list of str, optional
        The column names, for a file that has none.
    edit : callable, optional
        Changes the text before it is read, keeping each line in its place.
    """

    def __init__(
        self,
        path: Path,
        reading: Reading,
        name: str | None = None,
        *,
        sheet: str | None = None,
        trimmed: bool = False,
        header: Sequence[str] = (),
        edit: Callable[[Blocks], Blocks] = lambda blocks: blocks,
    ):
        super().__init__(name or path.name, reading)
        self._path, self._sheet, self._edit = path, sheet, edit
        self._trimmed = trimmed or sheet is not None
        self._separator = "\t"
        if sheet is None:
            start = _first_lines(edit(text_blocks(path, reading)))
            self._separator = _find_separator(list(start.values()))
        self.dialect = self._separator if sheet is None else WORKBOOK
        self.header = list(header)
        self._find_header()

    def text_of(self, cell: str) -> str:
        """Return a raw cell as clean text."""
        return clean(cell.replace(ESCAPED, self._separator))

    def read(self, text: Sequence[int], numbers: Sequence[int] = ()) -> Columns:
        """Read some columns as text, and some as numbers, which come in the table's order."""
        lines: list[NDArray[np.intp]] = []
        columns: dict[int, list[pa.Array]] = {position: [] for position in text}
        block = bytearray()  # grows in place, so the values are never held twice
        convert, faults = self._converter(np.asarray(numbers, dtype=np.intp))
        # Arrow releases the GIL, so one batch is converted while the next is read and split.
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(bytes)
            for numbered, rows in self._batches():
                lines.append(numbered)
                if sum(map(len, lines)) * len(text) > _MAX_TEXT_CELLS and len(text) > 3:
                    self.fail(f"it is past the limit of {_MAX_TEXT_CELLS:,} cells of text.")
                for position, column in columns.items():
                    column.append(rows.values.take(rows.offsets.to_numpy()[:-1] + position))
                block.extend(pending.result())
                pending = pool.submit(convert, numbered, rows)
                if len(faults) > MAX_LISTED:
                    break
            block.extend(pending.result())
        if faults:
            places = [f"line {line} ({column}: {cell!r})" for line, column, cell in faults]
            line, name, cell = faults[0]
            self.fail(not_a_number(cell) + every(places), column=name, lines=[line])
        all_lines = np.concatenate(lines)
        values = np.frombuffer(block, np.float32).reshape(len(all_lines), len(numbers))
        return Columns(all_lines, {k: pa.concat_arrays(v) for k, v in columns.items()}, values)

    def _converter(
        self, positions: NDArray[np.intp]
    ) -> tuple[Callable[[NDArray[np.intp], pa.ListArray], bytes], list[tuple[int, str, str]]]:
        """Return what turns rows into float32 bytes, and the list in which it notes bad cells."""
        step = max(len(positions) * len(self.preview) // _FORMAT_SAMPLE, 1)
        sample = [row[i] for row in self.preview for i in positions[::step]]
        number_format = self.number_format([c.replace(ESCAPED, self._separator) for c in sample])
        is_number = np.isin(np.arange(len(self.header)), positions)
        faults: list[tuple[int, str, str]] = []

        def convert(lines: NDArray[np.intp], rows: pa.ListArray) -> bytes:
            cells = rows.values.filter(pa.array(np.tile(is_number, len(rows))))
            if self._separator == "," and (number_format.grouped or number_format.decimal == ","):
                cells = pc.replace_substring(cells, ESCAPED, ",")
            values, bad = number_format.parse(cells, pa.float32())
            for at in bad[: MAX_LISTED + 1]:
                row, column = divmod(at, len(positions))
                cell = self.text_of(cells[at].as_py())
                faults.append((lines[row], self.header[positions[column]], cell))
            return values.tobytes()

        return convert, faults

    def _blocks(self) -> Blocks:
        if self._sheet is not None:
            return sheet_blocks(self._path, self._sheet)
        blocks = text_blocks(self._path, self.reading, len(self.header))
        return unquoted(self._edit(blocks), self._separator, self.name)

    def _batches(self) -> Iterator[tuple[NDArray[np.intp], pa.ListArray]]:
        """Yield line numbers, and those rows as lists of raw cells as long as the header."""
        first, n_rows = 1, 0
        with closing(self._blocks()) as blocks:
            for block in blocks:
                lines = pc.split_pattern(pa.array([block[:-1]]), "\n").values
                numbers = np.arange(len(lines)) + first
                first += len(lines)
                rows = pc.split_pattern(lines, self._separator)
                widths = np.diff(rows.offsets.to_numpy())
                # Nearly all rows are whole and start with an ID. Python looks at the others.
                start = pc.utf8_slice_codeunits(rows.values.take(rows.offsets[:-1]), 0, 1)
                named = pc.utf8_is_alnum(start).to_numpy(zero_copy_only=False)
                if not (named & (widths == len(self.header)) & (numbers > self._header_line)).all():
                    numbers, rows = self._mended(numbers, lines.to_pylist())
                n_rows += len(rows)
                check_cells(n_rows * len(self.header), self.name)
                yield numbers, rows

    def _mended(
        self, numbers: NDArray[np.intp], lines: list[str]
    ) -> tuple[NDArray[np.intp], pa.ListArray]:
        """Leave out the lines that are not rows, and add or remove blank cells at the end."""
        separator, width = self._separator, len(self.header)
        kept, uneven = {}, []
        for number, line in zip(numbers.tolist(), lines, strict=True):
            if number <= self._header_line or not self._is_row(line):
                continue
            count = line.count(separator) + 1
            row, *surplus = line.rsplit(separator, max(count - width, 0))
            if (count < width and not self._trimmed) or "".join(surplus).strip():
                uneven.append((number, line[:30], count))
            kept[number] = row + separator * (width - count)
        if uneven:
            _, start, count = uneven[0]
            self.fail(
                f"the row that starts {start!r} has {count} cells, but the header names {width}. "
                f"Look for a file cut short, a footnote, an unnamed column, or a {separator!r} "
                f"inside a value that has no quotes.",
                lines=[number for number, *_ in uneven],
            )
        rows = pc.split_pattern(pa.array(kept.values(), pa.string()), separator)
        return np.array(list(kept), dtype=np.intp), rows

    def _is_row(self, line: str) -> bool:
        """Tell rows from blank lines and from remarks such as a closing code fence."""
        if line.startswith(("#", "```")) and self._separator not in line:
            return False
        return line[:1].isalnum() or bool(line.lstrip(f"{self._separator} \t\xa0\x1a"))

    def _find_header(self) -> None:
        lines = {n: line for n, line in _first_lines(self._blocks()).items() if self._is_row(line)}
        if not lines:
            raise EmptyTableError(f"{self.name}: it is empty. {_AGAIN}")
        rows, self._header_line = [line.split(self._separator) for line in lines.values()], 0
        if not self.header:
            at = _header_position(rows)
            self._header_line = list(lines)[at]
            if at and not rows[at - 1][0].startswith("#"):
                text = f"the header is line {self._header_line}; what is above is left out."
                self.note("skipped", text)
            header, rows = rows[at], rows[at + 1 :]
            if not rows:
                raise EmptyTableError(f"{self.name}: it has a header but no rows. {_AGAIN}")
            header = ["", *header] if _lacks_corner(header, rows) else header
            self.header = [*map(self.text_of, header)]
            while len(self.header) > 1 and not self.header[-1]:
                self.header.pop()
        width = len(self.header)
        self.preview = [row[:width] + [""] * (width - len(row)) for row in rows]


def _first_lines(blocks: Blocks) -> dict[int, str]:
    """Return the first lines that are not blank, by their numbers."""
    kept, size = {}, 0
    with closing(blocks):
        for number, line in enumerate(lines_of(blocks), start=1):
            if line.strip():
                kept[number] = line
                size += len(line)
            if len(kept) == _PREVIEW_ROWS or (len(kept) >= _FEWEST_ROWS and size > _PREVIEW_SIZE):
                break
    return kept


def _find_separator(lines: list[str]) -> str:
    """Return the separator that gives the most lines the same number of cells."""
    lines = [line for line in lines if not line.startswith("#")]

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


def open_table(
    path: PathLike, reading: Reading, *, sheet: str | None = None, trimmed: bool = False
) -> Table:
    """Find the header of a text file, a Parquet file or a worksheet; by default the first."""
    path = existing(path)
    name = path.name + (f", sheet {sheet!r}" if sheet else "")
    if path.suffix.lower() == ".parquet":
        return ParquetTable(path, reading, name)
    if path.suffix.lower() == ".xlsx" and sheet is None:
        if not (sheets := sheet_names(path)):
            raise ValueError(f"{name}: no sheet holds a table.")
        if len(sheets) > 1:
            text = f"only {sheets[0]!r} is read, of {len(sheets)} sheets with tables."
            reading.note("skipped", name, text)
        sheet = sheets[0]
    return TextTable(path, reading, name, sheet=sheet, trimmed=trimmed)
