"""What every table offers, and the tables that are not text files: frames and Parquet files."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sksurvomics.core.leaks import name_key
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.options import Reading, Source
from sksurvomics.io.tables.cells import NumberFormat, clean, not_a_number
from sksurvomics.io.tables.files import check_bytes

_PREVIEW_ROWS, _PREVIEW_CELLS = 200, 2**17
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
            self.fail("it has a header but no rows. Export it again, or remove it.")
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
            self.fail("it has a header but no rows. Export it again, or remove it.")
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
        n_shown = min(len(self._lines), _PREVIEW_ROWS, max(16, _PREVIEW_CELLS // len(self._names)))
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
