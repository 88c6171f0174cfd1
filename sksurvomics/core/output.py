"""Writing results: whole files or none, and users' text that stays text."""

import csv
import hashlib
import json
import math
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,59}")
_FORMULA_START = ("=", "+", "-", "@")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces ``path`` only if the block succeeds.

    The new file is never open to more people than the one that it replaces.
    """
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if path.exists():
            draft.touch(0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            _copy_permissions(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(old, new)  # the mode and any access list, but also the dates
        os.utime(new)
        if new.stat().st_gid != before.st_gid:
            new.chmod(before.st_mode & ~stat.S_IRWXG)  # as it stays if the group cannot be kept
            os.chown(new, -1, before.st_gid)
            new.chmod(before.st_mode)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def jsonable(value: Any) -> Any:
    """Return plain containers and scalars; NaN and infinity, which JSON lacks, become None."""
    if isinstance(value, float):  # the commonest by far
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return jsonable(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return value if value is None or isinstance(value, str | int) else str(value)


def write_json(path: str | os.PathLike[str], value: Any, indent: int | None = None) -> None:
    """Write strict JSON atomically."""
    write_text(path, json.dumps(jsonable(value), indent=indent, allow_nan=False) + "\n")


def table_text(table: pd.DataFrame, *, index: bool = True, sep: str = ",") -> str:
    """Return a table as CSV, with an apostrophe before text that a spreadsheet would run."""
    table = table.reset_index(allow_duplicates=True) if index else table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].astype(object).map(_inert))
    table.columns = pd.Index([_inert(column) for column in table.columns])
    # With all text quoted, no separator or line break inside it can start a cell.
    return table.to_csv(index=False, sep=sep, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)


def write_table(table: pd.DataFrame, path: str | os.PathLike[str], *, index: bool = True) -> None:
    """Write a formula-safe table atomically: tab-separated if named ``.tsv``, else CSV."""
    sep = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    write_text(path, table_text(table, index=index, sep=sep))


def safe_name(text: str) -> str:
    """Return a portable file name. Different texts get different names, even ignoring case."""
    if _PLAIN_NAME.fullmatch(text):
        return text
    stem = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40] or "name"
    return f"{stem}~{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:8]}"


def _inert(cell: object) -> object:
    runs = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_START)
    return f"'{cell}" if runs else cell
