"""Files as lines of separated cells, within limits."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sksurvomics.core.extras import require

MAX_CELLS = 1_000_000_000  # of one table: 4 GB as float32
MAX_BYTES = 16 * 2**30  # of one file or archive, unpacked
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_LINE = 64 * 2**20
# A huge file is refused by projecting from its start, but the very first rows can be untypical.
PROJECT_AFTER = 64 * 2**20

# Stands for a separator inside a cell, so that any line can be split without regard to quotes.
ESCAPED = "\x1f"
COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError)

Lines = Generator[tuple[int, str], None, None]


def check_cells(count: float, name: str) -> None:
    """Refuse a table that is past the limit."""
    if count > MAX_CELLS:
        raise ValueError(
            f"{name} has about {count:,.0f} cells, past the limit of {MAX_CELLS:,} for one table. "
            "Keep fewer features, such as the most variable ones."
        )


def check_bytes(count: float, name: str, limit: int | None = None) -> None:
    """Refuse a file that unpacks past the limit."""
    if count > (limit := limit or MAX_BYTES):
        raise ValueError(
            f"{name} unpacks to more than {limit / 2**30:g} GiB, which is the limit. "
            "Keep only the tables and features that you need."
        )


def text_lines(path: Path, encoding: str) -> Lines:
    """Yield the numbered lines of a text file, which may be compressed."""
    size, unpack = path.stat().st_size, COMPRESSED.get(path.suffix.lower(), lambda raw: raw)
    characters = 0
    with path.open("rb", buffering=2**16) as raw, io.TextIOWrapper(unpack(raw), encoding) as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), start=1):
                if len(line) == MAX_LINE:
                    raise ValueError(
                        f"{path.name}, line {number} is past the limit of {MAX_LINE:,} characters."
                    )
                characters += len(line)
                if characters > PROJECT_AFTER:
                    check_bytes(characters * size / raw.tell(), path.name)
                yield number, line.strip("\n\ufeff")
        except UnicodeError as error:
            raise ValueError(
                f"{path.name} is not {encoding} text ({error}). Save it as "
                "'CSV UTF-8', or pass its encoding, such as encoding='cp1252' or 'utf-16'."
            ) from None
        except DAMAGED as error:
            raise ValueError(f"{path.name} is damaged or cut short ({error}).") from None


def unquoted(lines: Lines, separator: str, name: str) -> Lines:
    """Yield lines without their quotes, joining those that a quoted cell spans."""
    for number, line in lines:
        if (last := line.rfind('"')) >= 0:
            if line.count('"') % 2:
                source: Iterable[str] = chain([line], (f" {more}" for _, more in lines))
                strict, end = True, len(line)
            else:  # usually only the ID is quoted, and the long rest needs no parser
                end = line.find(separator, last) % (len(line) + 1)
                strict, source = False, [line[:end]]
            rows = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                line = _joined(next(rows), separator) + line[end:]
            except csv.Error as error:
                raise ValueError(
                    f"{name}, line {number} has an unclosed quote ({error})."
                ) from None
        yield number, line


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    openpyxl = require("openpyxl", "io")
    with path.open("rb") as file:
        try:
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_bytes(unpacked, path.name, MAX_WORKBOOK_BYTES)
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (*DAMAGED, KeyError, SyntaxError) as error:
            raise ValueError(f"{path.name} is damaged or not a workbook ({error}).") from None


def sheet_names(path: Path) -> list[str]:
    """Return the names of a workbook's visible sheets, but for cover notes and empty ones."""
    with _workbook(path) as book:
        names = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            wide = (row for row in islice(sheet.values, 200) if len(row) - row.count(None) > 1)
            if sheet.sheet_state == "visible" and next(wide, None):
                names.append(sheet.title)
        return names


def sheet_lines(path: Path, name: str) -> Lines:
    """Yield the rows of a worksheet as tab-separated lines."""
    with _workbook(path) as book:
        sheet = book[name]
        sheet.reset_dimensions()  # some programs record them wrongly
        for number, row in enumerate(sheet.values, start=1):
            yield number, _joined(map(_cell_text, row), "\t")


def _cell_text(cell: object) -> str:
    text = "" if cell is None else str(cell)
    # The number 1.624 gains a zero, to tell it from the text '1.624', which may be 1624.
    return (
        text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
    )


def parquet_frame(path: Path) -> pd.DataFrame:
    """Return a Parquet table, with its index as columns."""
    try:
        with pq.ParquetFile(path) as file:
            check_cells(file.metadata.num_rows * file.metadata.num_columns, path.name)
            frame = file.read().to_pandas(self_destruct=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path.name} is damaged or not a Parquet file ({error}).") from None
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    names = [name or "" for name in frame.index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def frame_lines(frame: pd.DataFrame) -> Lines:
    """Yield a frame's header and rows as tab-separated lines."""
    yield 1, _joined(map(str, frame.columns), "\t")
    for start in range(0, len(frame), 32):
        rows = frame.iloc[start : start + 32].to_numpy(object)
        for number, (row, blank) in enumerate(zip(rows, pd.isna(rows), strict=True), start + 2):
            cells = ("" if absent else str(cell) for cell, absent in zip(row, blank, strict=True))
            yield number, _joined(cells, "\t")


def _joined(cells: Iterable[str], separator: str) -> str:
    return separator.join(cell.replace(separator, ESCAPED) for cell in cells)
