"""A page's figures and tables as files of their own, for a manuscript."""

import base64
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics.core.files import EXPORTED
from sksurvomics.core.messages import listing
from sksurvomics.core.output import safe_name, table_text, write_text
from sksurvomics.report._html import Image


def export_files(
    folder: str | os.PathLike[str], figures: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> None:
    """Write each figure as SVG and each table as CSV, in place of any earlier export."""
    folder = Path(folder).expanduser()
    files = {f"{name}.svg": base64.b64decode(image.data).decode() for name, image in _flat(figures)}
    for name, table in tables.items():
        if len(table):
            files[f"{name}.csv"] = table_text(table, index=any(table.index.names))
    record = folder / EXPORTED
    earlier = set(record.read_text(encoding="utf-8").splitlines()) if record.is_file() else set()
    if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise FileExistsError(
            f"{folder} holds {listing(foreign)}, which no report wrote. Choose another folder."
        )
    write_text(record, "\n".join(sorted({*earlier, *files})))  # in case this is interrupted
    for name, text in files.items():
        write_text(folder / name, text)
    for path in folder.iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()
    write_text(record, "\n".join(sorted(files)))


def _flat(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Image]]:
    for name, value in figures.items():
        if isinstance(value, Image):
            yield prefix + safe_name(name), value
        elif value:
            yield from _flat(value, f"{prefix}{safe_name(name)}_")
