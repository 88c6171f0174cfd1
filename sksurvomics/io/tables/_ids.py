"""Patient IDs: finding them, and matching their spellings."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.tables._cells import is_number
from sksurvomics.io.tables._samples import tcga_patient
from sksurvomics.io.tables._table import Table

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}


def id_key(id_: str) -> str:
    """Return an ID without what programs change: letter case, and R's dots and leading X."""
    return re.sub(r"^x(?=\d)", "", id_.lower()).replace(".", "-").replace(" ", "-")


class Known:
    """The IDs that a table is expected to hold."""

    def __init__(self, ids: Iterable[str] = ()):
        self.ids = list(ids)
        self._keys = {id_key(tcga_patient(id_)) for id_ in self.ids}

    def __bool__(self) -> bool:
        return bool(self.ids)

    def share(self, labels: Sequence[str]) -> float:
        """Return the share of ``labels`` that are known."""
        if not self or not labels:
            return 0.0
        return sum(id_key(tcga_patient(label)) in self._keys for label in labels) / len(labels)


def counter_positions(table: Table) -> list[int]:
    """Return the leading columns that look like the row numbers which pandas and R write."""

    def counts(i: int) -> bool:
        nameless = re.fullmatch(r"(unnamed_\d+|x(_\d)?|index)?", table.keys[i])
        return bool(nameless) and all(row[i].strip().isdecimal() for row in table.preview)

    return list(takewhile(counts, range(len(table.header) - 1)))


def id_position(table: Table, known: Known, names: Sequence[str] = ID_COLUMNS) -> int:
    """Return the column of IDs: as stated, or by its name and its matches, or the first."""
    position = {key: i for i, key in reversed(list(enumerate(table.keys)))}
    if (stated := table.reading.id_column) and name_key(stated) in position:
        return position[name_key(stated)]

    def cells(i: int) -> list[str]:
        return [table.text_of(row[i]) for row in table.preview]

    candidates = [position[name] for name in names if name in position]
    if after := len(counter_positions(table)):
        # Taking row numbers for IDs would join the tables by position.
        labels = cells(after)
        words = not any(map(is_number, labels)) and len(set(labels)) == len(labels)
        candidates += [after] * (
            words or table.keys[after].endswith(("id", "mrn", "number", "_no"))
        )
    text = [i for i, cell in enumerate(table.preview[0]) if not is_number(cell)]
    candidates += [0, *text[:20], *text[-1:]]
    return next((i for i in candidates if known.share(cells(i))), candidates[0])


def usable_ids(ids: pd.Index, lines: Sequence[int] | None, table: Table) -> pd.Index:
    """Check that IDs are unique and not blank, and return the positions that are patients."""
    totals = ids.str.lower().str.rstrip(":").isin(_TOTALS)
    if totals.any():
        table.note("skipped", f"{listing(ids[totals])} is a summary, not a patient.")
    for wrong, problem in (
        (ids == "", "there are values but no patient ID. Add the ID, or delete a row of units."),
        (
            ids.duplicated(),
            "the patient IDs {} are duplicates. Keep one row for each patient; if the IDs are in "
            "another column, name it with id_column=.",
        ),
    ):
        if wrong.any():
            line = None if lines is None else lines[wrong.argmax()]
            table.fail(problem.format(listing(ids[wrong].unique())), line)
    return pd.RangeIndex(len(ids))[~totals]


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


def match_ids(frame: pd.DataFrame, known: Known, table: Table, other: str) -> pd.DataFrame:
    """Spell a table's IDs as ``other`` does, and refuse a table with none in common."""
    ids = respelled(frame.index, known.ids, lambda id_: id_key(tcga_patient(id_)))
    found = ids.isin(known.ids)
    if not found.any():
        remedy = "If so, name the column of IDs with id_column=; if not, list the others in views=."
        table.fail(f"{no_patient_in_common(ids, known, other)} {remedy}")
    if (changed := ids != frame.index).any():
        old, new = frame.index[changed][0], ids[changed][0]
        table.note("matched", f"{changed.sum()} ID(s) are respelled, such as {old!r} as {new!r}.")
    rest = f"; not in it: {listing(ids[~found], 3)}" if not found.all() else ""
    table.note("matched", f"{found.sum()} of {len(ids)} patients are in {other}{rest}.")
    unpadded = {id_.lstrip("0"): id_ for id_ in set(known.ids).difference(ids)}
    if near := [id_ for id_ in ids[~found] if id_.lstrip("0") in unpadded]:
        table.note(
            "dropped",
            f"IDs are text, so {near[0]!r} is not {other}'s {unpadded[near[0].lstrip('0')]!r}; "
            f"{len(near)} ID(s) differ like this. A spreadsheet may have removed leading zeros.",
        )
    return _with_index(frame, ids)


def no_patient_in_common(ids: Iterable[str], known: Known, other: str) -> str:
    """Word the refusal of a table that joins nothing."""
    return (
        f"it has no patient ID in common with {other}: it has {listing(ids, 2)}, and {other} has "
        f"{listing(known.ids, 2)}. Check that they are about the same patients."
    )


def _with_index(frame: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.index = ids
    return frame
