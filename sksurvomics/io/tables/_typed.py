"""Tables whose columns already have types: DataFrames and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.leaks import name_key
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.tables._cells import clean, not_a_number
from sksurvomics.io.tables._files import check_bytes
from sksurvomics.io.tables._reading import Reading
from sksurvomics.io.tables._table import MAX_LISTED, Columns, Table, every

_PREVIEW_ROWS, _PREVIEW_CELLS = 200, 2**17
_BATCH_CELLS = 2**21


class FrameTable(Table):
    """A DataFrame's columns. ``lines`` says where its rows were in a file."""

    def __init__(
        self, frame: pd.DataFrame, reading: Reading, name: str, lines: ArrayLike | None = None
    ):
        super().__init__(name, reading)
        self._frame = frame
        self._lines = np.arange(len(frame)) + 2 if lines is None else np.asarray(lines)
        self.header = [clean(str(column)) for column in frame.columns]
        if not len(frame):
            self.fail("it has a header but no rows. Export it again, or remove it.")
        start = (_as_text(column) for _, column in frame.iloc[:_PREVIEW_ROWS].items())
        self.preview = [list(row) for row in zip(*start, strict=True)]

    def read(self, text: Sequence[int], numbers: Sequence[int] = ()) -> Columns:
        """Read some columns as text, and some as numbers, a few columns at a time."""
        cells = {at: pa.array(_as_text(column), pa.string()) for at, column in self._columns(text)}
        values = np.empty((len(self._lines), len(numbers)), dtype=np.float32, order="F")
        for j, (position, column) in enumerate(self._columns(numbers)):
            values[:, j] = self._numbers(column, self.header[position])
        return Columns(self._lines, cells, values)

    def _columns(
        self, positions: Sequence[int]
    ) -> Iterator[tuple[int, pd.Series | pa.ChunkedArray]]:
        return ((position, self._frame.iloc[:, position]) for position in positions)

    def _numbers(self, column: pd.Series | pa.ChunkedArray, name: str) -> NDArray[np.floating]:
        if (values := np.asarray(column)).dtype.kind in "biuf":
            return values
        cells = _as_text(column)
        number_format = self.number_format(cells[:_PREVIEW_ROWS])
        values, bad = number_format.parse(pa.array(cells, pa.string()), pa.float32())
        if len(bad):
            places = [f"line {self._lines[i]} ({cells[i]!r})" for i in bad[: MAX_LISTED + 1]]
            self.fail(
                not_a_number(cells[bad[0]]) + every(places),
                column=name,
                lines=[self._lines[bad[0]]],
            )
        return values


class ParquetTable(FrameTable):
    """A Parquet file, with its index first. It is never all in memory beside the result."""

    def __init__(self, path: Path, reading: Reading, name: str):
        self._path, self.name = path, name
        with self._open() as file:
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
            check_bytes(4 * n_rows * len(schema), name)
            stored = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores an index as columns, or only describes it if it counts up evenly.
        ranges = [index for index in stored if isinstance(index, dict) and index["name"]]
        self._ranges = {r["name"]: range(r["start"], r["stop"], r["step"]) for r in ranges}
        index = [*self._ranges, *(index for index in stored if isinstance(index, str))]
        self._names = [*index, *(column for column in schema.names if column not in index)]
        # Only the columns that may hold text or IDs are previewed. A 0 stands for other numbers.
        numbers = {
            f.name for f in schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)
        }
        id_names = {*ID_COLUMNS, name_key(reading.id_column)}
        labels = [
            i
            for i, column in enumerate(self._names)
            if i < 3 or column not in numbers or name_key(column) in id_names
        ]
        start = {i: _as_text(column[:_PREVIEW_ROWS]) for i, column in self._columns(labels)}
        super().__init__(pd.DataFrame(start), reading, name, np.arange(n_rows) + 2)
        self.header = ["" if n.startswith("__index_level_") else clean(n) for n in self._names]
        width = len(self._names)
        n_shown = min(n_rows, _PREVIEW_ROWS, max(16, _PREVIEW_CELLS // width))
        self.preview = [
            [start[i][row] if i in start else "0" for i in range(width)] for row in range(n_shown)
        ]

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self._path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} is damaged or not a Parquet file ({error}).") from None

    def _columns(
        self, positions: Sequence[int]
    ) -> Iterator[tuple[int, pd.Series | pa.ChunkedArray]]:
        with self._open() as file:
            step = max(_BATCH_CELLS // max(file.metadata.num_rows, 1), 1)
            for start in range(0, len(positions), step):
                names = {at: self._names[at] for at in positions[start : start + step]}
                batch = file.read([name for name in names.values() if name not in self._ranges])
                for at, name in names.items():
                    yield at, pd.Series(self._ranges[name]) if name in self._ranges else batch[name]
        pa.default_memory_pool().release_unused()


def _as_text(column: pd.Series | pa.ChunkedArray) -> list[str]:
    cells = column.tolist() if isinstance(column, pd.Series) else column.to_pylist()
    return ["" if cell is None or pd.isna(cell) is True else str(cell) for cell in cells]
