"""Zip and tar archives, unpacked safely."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from sksurvomics.io.tables import _files
from sksurvomics.io.tables._files import DAMAGED, check_bytes, check_cells
from sksurvomics.io.tables._reading import PathLike

MAX_MEMBERS = 100_000
_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_archive(path: Path) -> bool:
    """Say whether a file is named like an archive."""
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


def is_clutter(path: Path) -> bool:
    """Say whether an operating system or an editor left this file."""
    return path.name.startswith((".", "~")) or path.name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def existing(source: PathLike) -> Path:
    """Return a path that exists."""
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    return path


@contextmanager
def as_folder(source: PathLike) -> Iterator[Path]:
    """Yield a folder itself, or an archive's contents in a temporary one."""
    path = existing(source)
    if path.is_dir():
        yield _innermost(path)
    elif is_archive(path):
        with tempfile.TemporaryDirectory(prefix="sksurvomics-") as folder:
            try:
                _unpack(path, Path(folder))
            except (*DAMAGED, tarfile.TarError, RuntimeError) as error:
                raise ValueError(
                    f"{path.name} could not be unpacked; it may be damaged or cut short ({error})."
                ) from None
            yield _innermost(Path(folder))
    else:
        raise ValueError(
            f"{path.name} is a single file. Give the folder, or the .zip or .tar.gz archive, "
            "that holds all the tables."
        )


def _innermost(folder: Path) -> Path:
    """Step into the folder that an archive wraps round its files."""
    entries = [entry for entry in folder.iterdir() if not is_clutter(entry)]
    wraps = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return _innermost(entries[0]) if wraps else folder


def _unpack(path: Path, folder: Path) -> None:
    total = 0
    for count, (name, size, packed) in enumerate(_files_in(path), start=1):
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
            file.write(start := packed.read(_files.PROJECT_AFTER))
            if size > len(start) and target.suffix.lower() in (".csv", ".tsv", ".txt"):
                cells = max(start.count(separator) for separator in (b"\t", b";", b","))
                check_cells(0.9 * cells * size / len(start), f"{name} in {path.name}")
            shutil.copyfileobj(packed, file)


def _files_in(path: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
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
