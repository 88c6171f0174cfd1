"""Files, archives and worksheets as blocks of whole lines, within limits."""

import bz2
import csv
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path, PureWindowsPath
from typing import IO, TYPE_CHECKING, Any

from sksurvomics.core.extras import require
from sksurvomics.io.options import PathLike, Reading

if TYPE_CHECKING:
    from openpyxl import Workbook

MAX_CELLS = 1_000_000_000  # of one table: 4 GB as float32
MAX_BYTES = 16 * 2**30  # of one file or archive, unpacked
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_LINE = 64 * 2**20
# A huge file is refused by projecting from its start, but the very first rows can be untypical.
PROJECT_AFTER = 64 * 2**20

MAX_MEMBERS = 100_000
BLOCK = 2**20  # characters read at a time

# Stands for a separator inside a cell, so that any line can be split without regard to quotes.
ESCAPED = "\x1f"
COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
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


def text_blocks(path: Path, reading: Reading, width: int = 0) -> Blocks:
    """Yield a text file, which may be compressed. ``width`` is the number of cells in a line."""
    size, unpack = path.stat().st_size, COMPRESSED.get(path.suffix.lower(), lambda raw: raw)
    characters = 0
    with path.open("rb") as raw, io.TextIOWrapper(unpack(raw), reading.encoding) as text:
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
            start = getattr(error, "object", b"\0")[:2]
            guess = {b"\0": "utf-16-le", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
            raise reading.ask(
                f"{path.name} is not {reading.encoding} text ({error}). Save it as 'CSV UTF-8', "
                "or state its encoding=.",
                {"encoding": guess.get(start, "cp1252")},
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
    end = len(line) if is_open else (line + separator).index(separator, last)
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
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_bytes(size, path.name, MAX_WORKBOOK_BYTES)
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


def is_archive(path: Path) -> bool:
    """Say whether a file is named like an archive."""
    return path.name.lower().endswith(_ARCHIVES) and not path.is_dir()


def is_clutter(path: Path) -> bool:
    """Say whether a file holds no data: options, or what an operating system or an editor left."""
    is_systems = path.name in ("__MACOSX", "Thumbs.db", "desktop.ini")
    return is_systems or path.name.startswith((".", "~")) or ".toml" in path.name.lower()


def existing(source: PathLike) -> Path:
    """Return a path that exists."""
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    return path


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files, without the clutter."""
    paths = sorted(folder.iterdir(), key=lambda path: path.name.lower())
    return [path for path in paths if path.is_file() and not is_clutter(path)]


def stem_and_format(path: Path) -> tuple[str, str]:
    """Split a file name such as ``rna.csv.gz`` into ``rna`` and ``.csv``."""
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
        return (path.stem, path.suffix.lower()) if path.suffix else (path.name, ".txt")
    return path.stem, path.suffix.lower()


@contextmanager
def unpacked(source: PathLike) -> Iterator[Path]:
    """Yield a file or folder itself, or an archive's contents in a temporary folder."""
    path = existing(source)
    if not is_archive(path):
        yield _innermost(path) if path.is_dir() else path
        return
    with tempfile.TemporaryDirectory(prefix="sksurvomics-") as folder:
        try:
            _unpack(path, Path(folder))
        except (*DAMAGED, tarfile.TarError, RuntimeError) as error:
            raise ValueError(
                f"{path.name} could not be unpacked; it may be damaged or cut short ({error})."
            ) from None
        yield _innermost(Path(folder))


def _innermost(folder: Path) -> Path:
    """Step into the folder that an archive wraps round its files."""
    entries = [entry for entry in folder.iterdir() if not is_clutter(entry)]
    wraps = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return _innermost(entries[0]) if wraps else folder


def _unpack(path: Path, folder: Path) -> None:
    total = 0
    for count, (name, size, packed) in enumerate(_members(path), start=1):
        inside = PureWindowsPath(name)  # splits at both slashes, and knows drive letters
        if inside.anchor or ".." in inside.parts:
            raise ValueError(f"{path.name} holds {name!r}, which points outside the archive.")
        if count > MAX_MEMBERS:
            raise ValueError(f"{path.name} is past the limit of {MAX_MEMBERS:,} files.")
        check_bytes(total := total + size, path.name)
        if packed is None:  # links and devices are never created
            continue
        target = folder.joinpath(*inside.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with packed, target.open("wb") as file:
            file.write(start := packed.read(PROJECT_AFTER))
            if size > len(start) and target.suffix.lower() in (".csv", ".tsv", ".txt"):
                cells = max(start.count(separator) for separator in (b"\t", b";", b","))
                check_cells(0.9 * cells * size / len(start), f"{name} in {path.name}")
            shutil.copyfileobj(packed, file)


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Yield each member's name, size and, if it is a plain file, contents."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(info.file_size for info in archive.infolist()), path.name)
            for info in archive.infolist():
                yield info.filename, info.file_size, None if info.is_dir() else archive.open(info)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                yield member.name, member.size, tar.extractfile(member) if member.isfile() else None
