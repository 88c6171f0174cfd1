"""Zip and tar archives, unpacked safely."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from sksurvomics.io.tables._files import DAMAGED, check_bytes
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
    members: list[tuple[Path, Callable[[], IO[bytes] | Any]]] = []
    total = 0
    with zipfile.ZipFile(path) if path.suffix.lower() == ".zip" else tarfile.open(path) as archive:
        # Everything is checked before anything is written.
        for count, (name, size, is_file, opener) in enumerate(_members(archive), start=1):
            inside = PureWindowsPath(name)  # splits at both slashes, and knows drive letters
            if inside.anchor or ".." in inside.parts:
                raise ValueError(f"{path.name} holds {name!r}, which points outside the archive.")
            if count > MAX_MEMBERS:
                raise ValueError(f"{path.name} is past the limit of {MAX_MEMBERS:,} files.")
            check_bytes(total := total + size, path.name)
            if is_file:  # links and devices are never created
                members.append((folder.joinpath(*inside.parts), opener))
        for target, opener in members:
            target.parent.mkdir(parents=True, exist_ok=True)
            with opener() as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)


def _members(archive: zipfile.ZipFile | tarfile.TarFile) -> Iterator[tuple[str, int, bool, Any]]:
    if isinstance(archive, zipfile.ZipFile):
        for info in archive.infolist():
            yield info.filename, info.file_size, not info.is_dir(), partial(archive.open, info)
    else:
        for member in archive:
            yield member.name, member.size, member.isfile(), partial(archive.extractfile, member)
