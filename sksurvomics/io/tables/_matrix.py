"""A table of numbers, as patients × features in float32."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.io.tables._cells import (
    NO_NUMBER,
    is_missing,
    is_number,
    not_a_number,
)
from sksurvomics.io.tables._ids import Known, counter_positions, id_position, usable_ids
from sksurvomics.io.tables._samples import first_aliquots, take_rows
from sksurvomics.io.tables._table import Table

# What describes a gene, beside the samples' columns; those that can name it come first.
FEATURE_COLUMNS = ("hugo_symbol", "gene_symbol", "symbol", "gene", "feature", "feature_id")
_GENE_NUMBERS = ("entrez_gene_id", "entrez_id", "entrez", "gene_id", "geneid", "locus_id")
_ANNOTATIONS = {"chr", "chrom", "chromosome", "start", "end", "strand", "length", "gene_length"}


def read_matrix(table: Table, known: Known, *, patients_in_rows: bool) -> pd.DataFrame:
    """Return a table's numbers, indexed by its IDs, with a column for each distinct feature."""
    text = _text_positions(table)
    if patients_in_rows:
        naming = [id_position(table, known)]
        described = [i for i, key in enumerate(table.keys) if key in ID_COLUMNS]
    else:
        # The first column describes the features, unless they are named further right.
        first = text[0] if text and known.share(table.header[:1]) else 0
        naming = _feature_positions(table, text, first)
        annotations = {*FEATURE_COLUMNS, *_GENE_NUMBERS, *_ANNOTATIONS}
        described = [first, *(i for i, key in enumerate(table.keys) if key in annotations)]
    described += counter_positions(table)
    unnamed = [i for i, name in enumerate(table.header) if not name]
    labels = sorted({*naming, *described, *text, *unnamed})
    if len(labels) == len(table.header):
        table.fail(
            f"it has no column of numbers, only {listing(table.header)}. Only the clinical table "
            "may hold text; code mutations as 0 and 1."
        )
    columns = table.read(labels, np.delete(np.arange(len(table.header)), labels).tolist())
    cells, values = table.cleaned(columns), columns.numbers
    _check_text(table, cells, sorted({*text, *unnamed} - {*naming, *described}), patients_in_rows)

    names = cells[naming[0]]
    for position in naming[1:]:
        names = names.mask(names.map(is_missing), cells[position])
    header = pd.Index(table.header, dtype=object).delete(labels)
    frame = pd.DataFrame(values, pd.Index(names.to_numpy(), dtype=object), header, copy=False)
    nameless = frame.index == ""
    if patients_in_rows:
        nameless[nameless] = np.isnan(values[nameless]).all(axis=1)  # such as a row of dashes
    elif nameless.any():
        table.note("skipped", f"{nameless.sum()} row(s) have no feature name.")
    frame, lines = take_rows(frame, np.flatnonzero(~nameless)), cells.index[~nameless]
    if not patients_in_rows:
        frame = take_rows(frame, np.flatnonzero(~frame.index.isin(["Total", "TOTAL", "Sum"]))).T
        frame = first_aliquots(frame, table)
    frame = take_rows(frame, usable_ids(frame.index, lines if patients_in_rows else None, table))
    return merge_repeats(frame, table)


def _text_positions(table: Table) -> list[int]:
    """Return the columns whose first rows hold words, and no number."""

    def is_word(cell: str) -> bool:
        return bool(re.search(r"[^\W\d_]", cell)) and not re.fullmatch("[-+]?inf.*", cell, re.I)

    positions = []
    for position in range(len(table.header)):
        words = False
        for row in table.preview:
            if is_number(cell := row[position]) or is_number(cell := table.text_of(cell)):
                break
            words |= is_word(cell) and not is_missing(cell, NO_NUMBER)
        else:
            positions += [position] * words
    return positions


def merge_repeats(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Average the columns that share a name, over those that have a value."""
    repeated = frame.columns.duplicated(keep=False)
    if not repeated.any():
        return frame
    means = frame.loc[:, repeated].T.groupby(level=0, sort=False).mean()
    table.note("read", f"repeated features are averaged: {listing(means.index)}.")
    first = ~frame.columns.duplicated()
    values, names = frame.to_numpy()[:, first], frame.columns[first]
    values[:, names.get_indexer(means.index)] = means.to_numpy().T
    return pd.DataFrame(values, frame.index, names, copy=False)


def _feature_positions(table: Table, text: list[int], first: int) -> list[int]:
    """Return the column that names the features, then one to fall back on where it is blank."""
    first = text[0] if text and counter_positions(table) else first
    if table.keys[first] in _GENE_NUMBERS or first not in text:
        first = next((i for i in text if table.keys[i] in FEATURE_COLUMNS), first)
    return [first, *(i for i, key in enumerate(table.keys) if key in _GENE_NUMBERS)]


def _check_text(table: Table, cells: pd.DataFrame, positions: Sequence[int], warn: bool) -> None:
    """Report the columns left out as text, and refuse any that turns to numbers further down."""
    for position in positions:
        column, name = cells[position], table.header[position]
        filled = column[~column.map(is_missing).astype(bool)]
        numeric = filled.map(is_number).astype(bool)
        if numeric.sum() > len(filled) / 2:
            if not name:
                table.fail(f"column {position + 1} has numbers but no name. Name or delete it.")
            table.fail(not_a_number(filled[~numeric].iloc[0]), filled[~numeric].index[0], name)
    if named := [table.header[position] for position in positions if table.header[position]]:
        table.note(
            "dropped" if warn else "skipped",
            f"left out the text column(s) {listing(named)}. Only the clinical table may hold text.",
        )
