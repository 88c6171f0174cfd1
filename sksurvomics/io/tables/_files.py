"""Files as blocks of whole lines, within limits."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sksurvomics.core.extras import require

if TYPE_CHECKING:
    from openpyxl import Workbook

MAX_CELLS = 1_000_000_000  # of one table: 4 GB as float32
MAX_BYTES = 16 * 2**30  # of one file or archive, unpacked
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_LINE = 64 * 2**20
# A huge file is refused by projecting from its start, but the very first rows can be untypical.
PROJECT_AFTER = 64 * 2**20

BLOCK = 2**20  # characters read at a time

# Stands for a separator inside a cell, so that any line can be split without regard to quotes.
ESCAPED = "\x1f"
COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError)

#: Text in pieces, each of which ends with a line break.
Blocks = Generator[str, None, None]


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


def text_blocks(path: Path, encoding: str, width: int = 0) -> Blocks:
    """Yield a text file, which may be compressed. ``width`` is the number of cells in a line."""
    size, unpack = path.stat().st_size, COMPRESSED.get(path.suffix.lower(), lambda raw: raw)
    characters = 0
    with path.open("rb") as raw, io.TextIOWrapper(unpack(raw), encoding) as text:
        try:
            # The first block is short, as it is often the only one wanted.
            while block := text.read(BLOCK if characters else BLOCK // 64):
                if len(rest := text.readline(MAX_LINE)) == MAX_LINE:
                    raise ValueError(
                        f"{path.name} has a line past the limit of {MAX_LINE:,} characters."
                    )
                if not characters and "\0" in block[:4]:
                    raise UnicodeError("every other byte is zero, as in UTF-16")
                block = (block + rest).replace("\ufeff", "")
                characters += len(block)
                if characters > PROJECT_AFTER:
                    check_bytes(characters * size / raw.tell(), path.name)
                    lines = block.count("\n") / len(block) * characters * size / raw.tell()
                    check_cells(0.9 * lines * width, path.name)  # a low estimate
                yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise ValueError(
                f"{path.name} is not {encoding} text ({error}). Save it as 'CSV UTF-8', or pass "
                "its encoding, such as encoding='cp1252', 'utf-16' or 'utf-16-le'."
            ) from None
        except DAMAGED as error:
            raise ValueError(f"{path.name} is damaged or cut short ({error}).") from None


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the lines of some blocks."""
    return chain.from_iterable(block[:-1].split("\n") for block in blocks)


def unquoted(blocks: Blocks, separator: str, name: str) -> Blocks:
    """Take the quotes out. The lines that a quoted cell spans are joined, and left blank."""
    first = 1
    for block in blocks:
        if '"' in block:
            if block.count('"') % 2:  # a quoted cell may run on into the next block
                block += next(blocks, "")
            numbered = enumerate(lines_of([block]), first)
            block = "".join(
                _unquoted(line, numbered, separator, f"{name}, line {number}")
                for number, line in numbered
            )
        first += block.count("\n")
        yield block


def _unquoted(line: str, below: Iterator[tuple[int, str]], separator: str, place: str) -> str:
    if (last := line.rfind('"')) < 0:
        return line + "\n"
    is_open = line.count('"') % 2 == 1
    # Usually only the ID is quoted, and the long rest needs no parser.
    end = len(line) if is_open else line.find(separator, last) % (len(line) + 1)
    source = chain([line[:end]], (f" {more}" for _, more in below) if is_open else ())
    rows = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=is_open)
    try:
        return _joined(next(rows), separator) + line[end:] + "\n" * rows.line_num
    except csv.Error as error:
        raise ValueError(f"{place} has an unclosed quote ({error}).") from None


@contextmanager
def _workbook(path: Path) -> Iterator["Workbook"]:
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


def sheet_blocks(path: Path, name: str) -> Blocks:
    """Yield the rows of a worksheet as tab-separated lines."""
    with _workbook(path) as book:
        sheet = book[name]
        sheet.reset_dimensions()  # some programs record them wrongly
        lines = (_joined(map(_cell_text, row), "\t").replace("\n", " ") for row in sheet.values)
        while batch := list(islice(lines, 200)):
            yield "\n".join(batch) + "\n"


def _cell_text(cell: object) -> str:
    text = "" if cell is None else str(cell)
    # The number 1.624 gains a zero, to tell it from the text '1.624', which may be 1624.
    return (
        text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
    )


def _joined(cells: Iterable[str], separator: str) -> str:
    return separator.join(cell.replace(separator, ESCAPED) for cell in cells)
