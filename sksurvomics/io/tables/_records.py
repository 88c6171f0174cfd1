"""A table with a row of mixed columns for each patient: outcomes, or clinical data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from sksurvomics.core.leaks import name_key
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.tables._cells import NumberFormat, is_missing
from sksurvomics.io.tables._ids import Known, counter_positions, id_position, usable_ids
from sksurvomics.io.tables._samples import on_patients
from sksurvomics.io.tables._table import Table, every
from sksurvomics.io.tables._typed import FrameTable


@dataclass
class Records:
    """Clean text by ID, which can still say where in the file each cell was."""

    table: Table
    cells: pd.DataFrame
    lines: pd.Series

    @classmethod
    def read(cls, table: Table, known: Known, id_columns: Sequence[str] = ID_COLUMNS) -> "Records":
        """Read a table that has a row for each ID."""
        position = id_position(table, known, id_columns)
        cells = table.text()
        cells = cells[~cells.map(is_missing).all(axis=1)]
        ids = pd.Index(cells.iloc[:, position].to_numpy(), dtype=object)
        if len(ids) and (ids == "").all():
            table.fail("the patient IDs are blank.", column=table.header[position])
        keep = usable_ids(ids, cells.index, table)
        counters = counter_positions(table)
        numbered = any(ids.equals(pd.RangeIndex(s, s + len(ids)).astype(str)) for s in (0, 1))
        if position in counters and numbered and not known:
            table.fail(
                "its first column holds row numbers, and tables are never joined by position. "
                "Head the column of IDs 'patient_id', or name it with id_column=."
            )
        columns = [i for i in range(cells.shape[1]) if i not in (position, *counters)]
        for i in columns:
            if not table.header[i] and not cells.iloc[:, i].map(is_missing).all():
                table.note("dropped", f"left out column {i + 1}, which has no name.")
        cells = cells.iloc[keep, [i for i in columns if table.header[i]]]
        lines = pd.Series(cells.index, ids[keep])
        return cls(table, cells.set_axis(lines.index), lines)

    def of_patients(self, patient_of: pd.Series) -> "Records":
        """Keep the rows that ``patient_of`` maps to patients, indexed by those."""
        lines = on_patients(self.lines.to_frame("line"), patient_of)["line"]
        return Records(self.table, on_patients(self.cells, patient_of), lines)

    def find(self, name: str) -> str | None:
        """Return the column with this name, whatever its case and punctuation."""
        if name in self.cells:
            return name
        return next((c for c in self.cells.columns if name_key(c) == name_key(name)), None)

    def column(self, name: str) -> pd.Series:
        """Return a column, refusing a name that the table repeats."""
        if (self.cells.columns == name).sum() > 1:
            self.table.fail("the column appears more than once. Keep one.", column=name)
        return self.cells[name]

    def number_format(self, columns: Sequence[str]) -> NumberFormat:
        """Settle the decimal mark from the columns that will be read as numbers."""
        return self.table.number_format(pd.unique(self.cells[list(columns)].to_numpy().ravel()))

    def numbers(self, name: str, number_format: NumberFormat) -> tuple[pd.Series, pd.Series]:
        """Return a column's numbers, and the cells that hold something else."""
        column = self.column(name)
        values, bad = number_format.parse(pa.array(column.tolist(), "string"), pa.float64())
        return pd.Series(np.where(np.isinf(values), np.nan, values), column.index), column.iloc[bad]

    def describe(self, problem: str, cells: pd.Series) -> str:
        """Word a problem with the first of ``cells``, and list them all if there are more."""
        text = f"{self.table.place(self.lines[cells.index[0]], str(cells.name))}: {problem}"
        rows = [f"line {self.lines[id_]} ({id_}: {cell!r})" for id_, cell in cells.items()]
        return text + every(rows)

    def fail(self, problem: str, cells: pd.Series) -> NoReturn:
        """Raise a ValueError that names the places of ``cells``."""
        raise ValueError(self.describe(problem, cells))


def transposed(table: Table) -> Table:
    """Return a table of text that has its patients in columns, with them in rows."""
    cells = table.text()
    frame = pd.DataFrame(cells.to_numpy()[:, 1:].T, columns=cells.iloc[:, 0].to_numpy())
    frame.insert(0, "patient_id", table.header[1:], allow_duplicates=True)
    turned = FrameTable(frame, table.reading, f"{table.name} (transposed)")
    turned.dialect = table.dialect
    return turned
