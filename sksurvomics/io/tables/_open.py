"""From a file's name to the kind of table that it holds."""

from pathlib import Path

from sksurvomics.io.tables._files import COMPRESSED, sheet_names
from sksurvomics.io.tables._reading import PathLike, Reading
from sksurvomics.io.tables._table import Table
from sksurvomics.io.tables._text import TextTable
from sksurvomics.io.tables._typed import ParquetTable


def open_table(
    path: PathLike, reading: Reading, *, sheet: str | None = None, trimmed: bool = False
) -> Table:
    """Find the header of a text file, a Parquet file or a worksheet; by default the first."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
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


def stem_and_format(path: Path) -> tuple[str, str]:
    """Split a file name such as ``rna.csv.gz`` into ``rna`` and ``.csv``."""
    if path.suffix.lower() in COMPRESSED:
        path = path.with_suffix("")
        return (path.stem, path.suffix.lower()) if path.suffix else (path.name, ".txt")
    return path.stem, path.suffix.lower()
