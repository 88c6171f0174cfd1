"""IDs of patients and samples: finding their column, and matching their spellings."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS, SAMPLE_COLUMNS, SAMPLE_KIND_COLUMNS
from sksurvomics.io.options import MAX_LISTED, Source
from sksurvomics.io.tables.cells import is_number
from sksurvomics.io.tables.table import Table

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}
# Project, site, patient and, for a sample, its code, a vial's letter and the aliquot.
_BARCODE = re.compile(
    r"(TCGA|TARGET)([-._])(\w\w)\2([A-Z\d]{4,12})(?:\2(\d\d)[A-Z]?(?:[-._].*)?)?", re.I
)
_WHOLE_NUMBER = re.compile(r"(\d+)\.0+")  # as a spreadsheet or pandas may write it


def barcode_parts(id_: str) -> tuple[str, str]:
    """Split a TCGA or TARGET barcode into its patient and sample code. Other IDs have no code."""
    if id_[:1] not in "Tt" or not (match := _BARCODE.fullmatch(id_)):
        return id_, ""
    return f"{match[1]}-{match[3]}-{match[4]}".upper(), match[5] or ""


def barcode_sample(id_: str) -> str:
    """Return a barcode up to its sample code, and any other ID as it is."""
    return "-".join(filter(None, barcode_parts(id_)))


def id_key(id_: str) -> str:
    """Return an ID without what programs change: case, a final .0, and R's dots and leading X."""
    if id_.endswith("0") and (match := _WHOLE_NUMBER.fullmatch(id_)):
        return match[1]
    key = id_.lower().replace(".", "-").replace(" ", "-")
    return key[1:] if key.startswith("x") and key[1:2].isdigit() else key


class KnownIds:
    """The IDs that a table is expected to hold. A barcode counts if its patient is known."""

    def __init__(self, ids: Iterable[str] = ()):
        self.ids = list(ids)
        self._keys = {id_key(barcode_parts(id_)[0]) for id_ in self.ids}

    def __bool__(self) -> bool:
        return bool(self.ids)

    def share(self, labels: Sequence[str]) -> float:
        """Return the share of ``labels`` that are known."""
        if not self or not len(labels):
            return 0.0
        return sum(id_key(barcode_parts(label)[0]) in self._keys for label in labels) / len(labels)


def find_among(ids: Collection[str], known: Collection[str], source: Source, other: str) -> NDArray:
    """Mark the IDs that some ``other`` table has, and refuse a table that shares none."""
    if not (found := pd.Index(ids).isin(known)).any():
        source.fail(
            f"it has no patient ID in common with {other}: it has {listing(ids, 2)}, against "
            f"{listing(known, 2)}. If they are about the same patients, use the same IDs in all, "
            "or name their column with id_column=. If not, list the other tables in views=."
        )
    return found


def counter_positions(table: Table) -> list[int]:
    """Return the leading columns that look like the row numbers which pandas and R write."""

    def counts(i: int) -> bool:
        nameless = table.keys[i] in ("", "x", "x_1", "index") or "unnamed_" in table.keys[i]
        return nameless and all(row[i].strip().isdecimal() for row in table.preview)

    return list(takewhile(counts, range(len(table.header) - 1)))


def id_position(table: Table, known: KnownIds, names: Sequence[str] = ID_COLUMNS) -> int:
    """Return the column of IDs: as stated, or by its name and its matches, or the first."""
    if (stated := table.reading.id_column) and name_key(stated) in table.keys:
        return table.keys.index(name_key(stated))
    candidates = [table.keys.index(name) for name in names if name in table.keys]
    if after := len(counter_positions(table)):
        # Taking row numbers for IDs would join the tables by position.
        labels = table.first_cells(after)
        words = not any(map(is_number, labels)) and len(set(labels)) == len(labels)
        if words or table.keys[after].endswith(("id", "mrn", "number", "_no")):
            candidates.append(after)
    first_row = table.preview[0]
    ends = [*range(len(first_row))[:20], len(first_row) - 1]
    candidates += [0, *(i for i in ends if not is_number(first_row[i]))]
    return next((i for i in candidates if known.share(table.first_cells(i))), candidates[0])


def as_ids(cells: Iterable[str]) -> pd.Index:
    """Return a column of IDs; whole numbers that were all saved as 1.0, 2.0, ... lose the .0."""
    ids = pd.Index(list(cells), dtype=object)
    if all(_WHOLE_NUMBER.fullmatch(id_) for id_ in ids):
        return pd.Index([*map(id_key, ids)], dtype=object)
    return ids


def row_ids(table: Table, cells: pd.DataFrame, position: int) -> tuple[pd.Index, int]:
    """Return the IDs and their column, or -1. Where patients repeat, their samples are the IDs."""
    choices = {position: cells[position]}
    choices |= {i: cells[i] for i in cells if table.keys[i] in SAMPLE_COLUMNS}
    if kinds := [i for i in cells if table.keys[i] in SAMPLE_KIND_COLUMNS]:
        choices[-1] = cells[position] + " " + cells[kinds[0]]
    rows = ~cells.duplicated() & (cells[position] != "")
    position = next((i for i, ids in choices.items() if ids[rows].is_unique), position)
    return as_ids(choices[position]), position


def patient_rows(ids: pd.Index, lines: Sequence[int] | None, table: Table) -> NDArray[np.bool_]:
    """Check that IDs are unique and not blank, and mark those that are no row of totals."""
    totals = np.array([id_.lower().rstrip(":") in _TOTALS for id_ in ids], dtype=bool)
    if totals.any():
        table.note("skipped", f"{listing(ids[totals])} is a summary, not a patient.")
    if (blank := ids == "").any():
        problem = "there are values but no patient ID. Add the ID, or delete a row of units."
        table.fail(problem, lines=() if lines is None else np.asarray(lines)[blank].tolist())
    if (repeats := ids.duplicated()).any():
        table.fail(
            f"the patient IDs {listing(ids[repeats].unique(), MAX_LISTED)} are duplicates, with "
            "other values. Keep one row for each patient, or tell their samples apart in a "
            "column 'sample_id'. If the IDs are in another column, name it with id_column=.",
            lines=() if lines is None else np.asarray(lines)[repeats].tolist(),
        )
    return ~totals


def respelled(labels: pd.Index, spellings: Iterable[str], key: Callable[[str], str]) -> pd.Index:
    """Spell labels as in ``spellings``, where ``key`` pairs them one to one."""
    exact = set(spellings)
    odd = [label for label in labels if label not in exact]
    if not odd:
        return labels
    spare = exact.difference(labels)
    counts = Counter(map(key, [*odd, *spare]))
    spelling = {key(name): name for name in spare}
    renamed = {old: spelling.get(key(old), old) for old in odd if counts[key(old)] == 2}
    return pd.Index([renamed.get(label, label) for label in labels], dtype=object)
