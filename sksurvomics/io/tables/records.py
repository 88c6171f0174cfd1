"""A table with a row of mixed columns for each patient or sample: outcomes, or clinical data."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NoReturn

import numpy as np
import pandas as pd

from sksurvomics.core.genes import counts_up
from sksurvomics.core.leaks import name_key
from sksurvomics.core.tables import ID_COLUMNS, PATIENT_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.io.options import every
from sksurvomics.io.tables.cells import NO_NUMBER, NumberFormat, is_missing
from sksurvomics.io.tables.ids import (
    KnownIds,
    counter_positions,
    id_position,
    patient_rows,
    row_ids,
)
from sksurvomics.io.tables.table import FrameTable, Table

DASHES = ["–", "−"]
_FORMAT_SAMPLE = 20_000
_KEY = r"[^\W\d_](?:[^:;,=()[\]]|[([][^()[\]]*[)\]])*"  # words, with perhaps a legend in brackets
# 'stage: II', 'stage=II' or 'Clinical info: stage: II'.
_PAIR = re.compile(rf"(?:{_KEY}: (?={_KEY}: ))?({_KEY})[:=](.*)")
_NEXT_PAIR = re.compile(rf"[;,] ?(?={_KEY}[:=])(?![^()[\]]*[)\]])")
# 'relapse=1, no relapse=0: 1' is one pair, whose key has a legend.
_WITH_LEGEND = re.compile(r"([^:]*(?:= ?\d|\b\d ?=[^:;,=]*)): ([^:]*)")


@dataclass
class Records:
    """Clean text by ID, which can still say where in the file each row was."""

    table: Table
    cells: pd.DataFrame
    lines: pd.Series
    id_name: str  # the column that the IDs came from, as name_key spells it

    @classmethod
    def read(
        cls,
        table: Table,
        known: KnownIds | None = None,
        id_columns: Sequence[str] = (),
        only: Iterable[int] | None = None,
    ) -> "Records":
        """Read a table that has a row for each ID; or ``only`` some columns, and the IDs."""
        # A portal's rows are samples if it names any.
        usual = (*SAMPLE_COLUMNS, *ID_COLUMNS) if table.reading.portal else ID_COLUMNS
        position = id_position(table, known or KnownIds(), id_columns or usual)
        counters = counter_positions(table)
        columns = set(range(len(table.header)) if only is None else only).difference(counters)
        cells = table.cleaned(table.read(sorted({position, *columns})))
        cells = cells[~blanks(cells).all(axis=1)]
        if (repeats := cells.duplicated()).any():
            table.note("skipped", f"{repeats.sum()} row(s) that repeat another in every cell.")
            cells = cells[~repeats]
        ids, position = row_ids(table, cells, position)
        if len(ids) and (ids == "").all():
            table.fail("the patient IDs are blank.", column=table.header[position])
        keep = patient_rows(ids, cells.index, table)
        if position in counters and counts_up(ids.tolist(), 1) and not known:
            table.fail(
                "its first column holds row numbers, and tables are never joined by position. "
                "Head the column of IDs 'patient_id', or name it with id_column=.",
                guess={"id_column": table.header[len(counters)]},
            )
        cells = cells.drop(columns=position, errors="ignore")
        for i in (i for i in cells.columns if not table.header[i]):
            if not cells[i].map(is_missing).all():
                table.note("dropped", f"left out column {i + 1}, which has no name.")
        named = [i for i in cells.columns if table.header[i]]
        lines = pd.Series(cells.index[keep], ids[keep])
        cells = cells.loc[keep, named].set_axis(lines.index)
        cells.columns = pd.Index([table.header[i] for i in named], dtype=object)
        return cls(
            table, _by_key(cells), lines, table.keys[position] if position >= 0 else "sample"
        )

    @property
    def is_by_patient(self) -> bool:
        """Whether the column of IDs is headed as one of patients."""
        return self.id_name in PATIENT_COLUMNS

    def renamed(self, ids: pd.Series) -> "Records":
        """Keep the rows in the index of ``ids``, under its values."""
        index = pd.Index(ids.to_numpy(), dtype=object)
        cells, lines = (part.loc[ids.index].set_axis(index) for part in (self.cells, self.lines))
        return replace(self, cells=cells, lines=lines)

    def find(self, *names: str) -> str | None:
        """Return the first column with one of these names, whatever its case and punctuation."""
        columns = {name_key(column): column for column in reversed(self.cells.columns)}
        found = (name if name in self.cells else columns.get(name_key(name)) for name in names)
        return next(filter(None, found), None)

    def column(self, name: str) -> pd.Series:
        """Return a column, refusing a name that the table gives to different ones."""
        columns = self.cells[[name]]
        if columns.shape[1] > 1 and (columns.nunique(axis=1) > 1).any():
            self.table.fail("the column appears more than once. Keep one.", column=name)
        return columns.iloc[:, 0]

    def number_format(self, columns: Sequence[str]) -> NumberFormat:
        """Settle the decimal mark from the columns that will be read as numbers."""
        cells = pd.unique(self.cells[list(columns)].to_numpy().ravel())
        return self.table.number_format(cells[:_FORMAT_SAMPLE])

    def describe(self, problem: str, cells: pd.Series) -> str:
        """Word a problem with the first of ``cells``, and list them all if there are more."""
        text = f"{self.table.place([self.lines[cells.index[0]]], str(cells.name))}: {problem}"
        return text + every([f"line {self.lines[i]} ({i}: {cell!r})" for i, cell in cells.items()])

    def fail(self, problem: str, cells: pd.Series) -> NoReturn:
        """Raise a ValueError that names the places of ``cells``."""
        raise ValueError(self.describe(problem, cells))


def blanks(cells: pd.DataFrame) -> pd.DataFrame:
    """Mark the cells that spell "missing"."""
    return cells.isin([cell for cell in pd.unique(cells.to_numpy().ravel()) if is_missing(cell)])


def filled(cells: pd.Series) -> pd.Series:
    """Return the cells of a column that hold something."""
    return cells[~cells.isin([cell for cell in cells.unique() if is_missing(cell, NO_NUMBER)])]


def categories(cells: pd.Series) -> pd.Series:
    """Return text with NaN where missing, and one spelling, the commonest, for each category."""
    missing = cells.isin([cell for cell in cells.unique() if is_missing(cell)])
    if any(cell.endswith("+") for cell in cells.unique()):  # a dash is then a negative result
        cells = cells.replace(DASHES, "-")
        missing &= cells != "-"
    cells = cells.mask(missing)
    spelling: dict[str, str] = {}
    counts = cells.value_counts()
    keys = {cell: cell.casefold().rstrip(".") for cell in counts.index}
    for cell in sorted(counts.index, key=lambda cell: (-counts[cell], cell)):
        spelling.setdefault(keys[cell], cell)
    return cells.map({cell: spelling[key] for cell, key in keys.items()}).astype(object)


def transposed(table: Table) -> Table:
    """Return a table of text that has its patients in columns, with them in rows."""
    cells = table.text()
    frame = pd.DataFrame(cells.to_numpy()[:, 1:].T, columns=cells.iloc[:, 0].to_numpy())
    frame.insert(0, "patient_id", table.header[1:], allow_duplicates=True)
    turned = FrameTable(frame, table.reading, f"{table.name} (transposed)")
    turned.dialect = table.dialect
    return turned


def _by_key(cells: pd.DataFrame) -> pd.DataFrame:
    """Replace columns of 'key: value' cells, as GEO writes them, by a column for each key.

    Where a sample lacks a key, GEO moves its later cells up, so a column can mix variables.
    """
    paired = np.array([_holds_pairs(str(name), column) for name, column in cells.items()], bool)
    if not paired.any():
        return cells
    rows = [dict(_pairs(row)) for row in cells.loc[:, paired].to_numpy()]
    unpacked = pd.DataFrame(rows, cells.index, dtype=object).fillna("")
    # Samples can spell one key in several ways.
    spellings: dict[str, list[str]] = {}
    for key in unpacked.columns:
        spellings.setdefault(name_key(key), []).append(key)
    columns = {keys[0]: unpacked[keys].max(axis=1) for keys in spellings.values()}
    # R's GEOquery adds the same values again, as 'key:ch1'.
    again = [key + channel for key in spellings for channel in ("", "_ch1", "_ch2")]
    rest = cells.loc[:, ~paired & ~cells.columns.map(name_key).isin(again)]
    return pd.concat([rest, pd.DataFrame(columns, cells.index, dtype=object)], axis=1)


def _holds_pairs(name: str, column: pd.Series) -> bool:
    if "characteristics_ch" in name:
        return True
    cells = (cell for cell in column if not is_missing(cell))
    first = next(cells, "")
    return all(": " in cell and _PAIR.fullmatch(cell) for cell in chain([first], cells))


def _pairs(cells: Iterable[str]) -> Iterable[tuple[str, str]]:
    for cell in cells:
        whole = _WITH_LEGEND.fullmatch(cell)
        for match in [whole] if whole else map(_PAIR.fullmatch, _NEXT_PAIR.split(cell)):
            if match:
                yield match[1].strip(), match[2].strip()
