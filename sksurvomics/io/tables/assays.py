"""An assay's table in any layout, as samples × features in float32."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.genes import counts_up, match_genes
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS, PATIENT_COLUMNS, SAMPLE_KIND_COLUMNS
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.options import Source
from sksurvomics.io.tables.calls import list_kind, read_calls, read_mutations, read_segments
from sksurvomics.io.tables.cells import NO_NUMBER, is_infinity, is_missing, is_number, not_a_number
from sksurvomics.io.tables.features import GENE_ID_COLUMNS, SYMBOL_COLUMNS, one_column_each
from sksurvomics.io.tables.ids import (
    KnownIds,
    as_ids,
    barcode_parts,
    counter_positions,
    find_among,
    id_position,
    patient_rows,
    respelled,
    row_ids,
)
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import Table

# What describes a gene, beside the samples' columns; those that can name it come first.
FEATURE_COLUMNS = (*SYMBOL_COLUMNS, "feature", "feature_id")
_ANNOTATIONS = {
    *FEATURE_COLUMNS,
    *GENE_ID_COLUMNS,
    *("chr", "chrom", "chromosome", "start", "end", "strand", "length", "gene_length"),
    *("description", "cytoband", "q_values"),
}
# Totals, and the counts of reads that HTSeq and STAR could not give to a gene.
SUMMARY_ROWS = (
    *("Total", "TOTAL", "Sum", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
    *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
    *("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"),
)


class Assay(NamedTuple):
    """Samples × features, where they came from, and what that table says of its samples."""

    values: pd.DataFrame
    source: Source
    samples: Records | None = None
    is_by_patient: bool = False  # whether the IDs are stated to be patients'


def read_samples_in_rows(table: Table, view: str, known: KnownIds) -> Assay:
    """Read a table with a row per sample, which may say whose and what each is."""
    position = id_position(table, known)
    about = {i for i, key in enumerate(table.keys) if key in (*ID_COLUMNS, *SAMPLE_KIND_COLUMNS)}
    cells, frame = _read(table, _text_positions(table), [position, *about], warn=True)
    ids, position = row_ids(table, cells[sorted({position, *about})], position)
    samples = Records.read(table, known, only=about) if about - {position} else None
    frame.index = ids
    empty = ids == ""
    empty[empty] = frame[empty].isna().all(axis=1)  # such as a row of dashes
    keep = ~empty & ~_repeats(frame, table)
    keep[keep] = patient_rows(ids[keep], cells.index[keep], table)
    frame = take_rows(frame, keep).T
    keep = ~frame.index.isin(SUMMARY_ROWS[3:]) & ~_repeated_features(frame, view, table)
    values = one_column_each(take_rows(frame, keep).T, view, table)
    return Assay(values, table, samples, position >= 0 and table.keys[position] in PATIENT_COLUMNS)


def read_samples_in_columns(
    table: Table, view: str, known: KnownIds, described_by: Collection[str] = ()
) -> pd.DataFrame:
    """Return a table with a row per feature, turned round. ``described_by`` are no samples."""
    text = _text_positions(table)
    starts_with_sample = known.share(table.header[:1]) or barcode_parts(table.header[0])[1]
    first = _naming_position(table, text, bool(starts_with_sample))
    described = [
        i for i, key in enumerate(table.keys) if key in _ANNOTATIONS or key in described_by
    ]
    cells, frame = _read(table, text, [first, first if starts_with_sample else 0, *described])
    names = cells[first]
    for position in (i for i in described if table.keys[i] in GENE_ID_COLUMNS):
        names = names.mask(names.map(is_missing), cells[position])
    frame.index = pd.Index(names.to_numpy(), dtype=object)
    if first not in (*text, *described) and (starts_with_sample or _are_values(names, table)):
        table.fail(
            f"it has no column of feature names: {table.header[first]!r} holds "
            f"{listing(names, 3)}. Export it again with its genes, such as R's row names."
        )
    if (nameless := frame.index == "").any():
        table.note("skipped", f"{nameless.sum()} row(s) have no feature name.")
    if (summary := frame.index.isin(SUMMARY_ROWS)).any():
        table.note("skipped", f"{listing(frame.index[summary])}: summaries, not features.")
    about = cells[[first, *cells.columns.difference([first, *counter_positions(table)])]]
    repeats = _repeated_features(frame, view, table) & about.duplicated().to_numpy()
    keep = ~nameless & ~summary & ~repeats
    about = about[keep].rename(columns=table.keys.__getitem__)
    frame = take_rows(frame, keep).T
    frame.index = as_ids(frame.index)
    frame = take_rows(frame, ~_repeats(frame, table))
    frame = take_rows(frame, patient_rows(frame.index, None, table))
    return one_column_each(frame, view, table, about.loc[:, ~about.columns.duplicated()])


def _naming_position(table: Table, text: list[int], starts_with_sample: bool) -> int:
    """Return the column that names the features: the first, unless one of text does so later."""
    first = text[0] if text and (starts_with_sample or counter_positions(table)) else 0
    if table.keys[first] in GENE_ID_COLUMNS or first not in text:
        # STAR's 'gene_name' is not unique, so its 'gene_id' stays.
        symbols = (i for i in text if table.keys[i] in set(FEATURE_COLUMNS) - {"gene_name"})
        return next(symbols, first)
    return first


def _are_values(names: pd.Series, table: Table) -> bool:
    """Tell measurements and row numbers from names that are numbers, such as Entrez IDs."""
    if counter_positions(table):
        return counts_up(names.tolist())
    fractions = any(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*|-\d+", name) for name in names[:200])
    return fractions and table.keys[0] not in ("id_ref", "mz", "m_z", "mass")


def take_rows(frame: pd.DataFrame, keep: NDArray[np.bool_]) -> pd.DataFrame:
    """Return some rows, without copying the values if they are one run of rows."""
    rows = np.flatnonzero(keep)
    if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
        return frame.iloc[rows[0] : rows[-1] + 1]
    return frame.iloc[rows]


def _repeated_features(frame: pd.DataFrame, view: str, table: Table) -> NDArray[np.bool_]:
    """Mark the features that repeat another. In a few new patients, different ones may be equal."""
    if view in table.reading.model_features:
        return np.zeros(len(frame), dtype=bool)
    return _repeats(frame, table)


def _repeats(frame: pd.DataFrame, table: Table) -> NDArray[np.bool_]:
    """Mark the rows that repeat an earlier one exactly, and a barcode's later aliquots."""
    marked = frame.index.duplicated(keep=False)
    if marked.any():
        labels, values = frame.index[marked], frame.to_numpy()[marked]
        keys = [
            label if barcode_parts(label)[1] else (label, row.tobytes())
            for label, row in zip(labels, values, strict=True)
        ]
        marked[marked] = pd.Series(keys, dtype=object).duplicated()
    if marked.any():
        table.note("read", f"{listing(frame.index[marked].unique())} are in it more than once.")
    return marked


def _read(
    table: Table, text: list[int], described: list[int], *, warn: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns that label rows as text, by line and position, and the rest as numbers."""
    described = [*described, *counter_positions(table)]
    unnamed = [i for i, name in enumerate(table.header) if not name]
    labels = sorted({*described, *text, *unnamed})
    if len(labels) == len(table.header):
        table.fail(
            f"it has no column of numbers, only {listing(table.header)}. Only the clinical table "
            "may hold text; code mutations as 0 and 1."
        )
    columns = table.read(labels, np.delete(np.arange(len(table.header)), labels).tolist())
    cells = table.cleaned(columns)
    _check_text(table, cells, sorted(set(labels) - set(described)), warn)
    header = pd.Index(table.header, dtype=object).delete(labels)
    return cells, pd.DataFrame(columns.numbers, columns=header, copy=False)


def _text_positions(table: Table) -> list[int]:
    """Return the columns whose first rows hold words, and no number."""

    def is_word(cell: str) -> bool:
        is_value = is_infinity(cell) or is_missing(cell, NO_NUMBER)
        return any(map(str.isalpha, cell)) and not is_value

    def holds_words(position: int) -> bool:
        cells = (table.text_of(row[position]) for row in table.preview)  # cleaned only as needed
        return not any(map(is_number, cells)) and any(map(is_word, table.first_cells(position)))

    first_row = table.preview[0]
    return [i for i, cell in enumerate(first_row) if not is_number(cell) and holds_words(i)]


def _check_text(table: Table, cells: pd.DataFrame, positions: Sequence[int], warn: bool) -> None:
    """Report the columns left out as text, and refuse any that turns to numbers further down."""
    for position in positions:
        column, name = cells[position], table.header[position]
        filled = column[~column.map(is_missing).astype(bool)]
        numeric = filled.map(is_number).astype(bool)
        if numeric.sum() > len(filled) / 2:
            if not name:
                table.fail(f"column {position + 1} has numbers but no name. Name or delete it.")
            words = filled[~numeric]
            table.fail(not_a_number(words.iloc[0]), column=name, lines=words.index.tolist())
    if named := [table.header[position] for position in positions if table.header[position]]:
        table.note(
            "dropped" if warn else "skipped",
            f"left out the text column(s) {listing(named)}. Only the clinical table may hold text.",
        )


def read_assay(
    table: Table,
    view: str,
    known: KnownIds,
    *,
    profiled: Collection[str] = (),
    silent: Collection[str] | None = None,
    described_by: Collection[str] = (),
) -> Assay:
    """Read a matrix either way round, or a list of mutations, calls or segments.

    ``profiled`` are samples that a list leaves out because they have no call. ``silent`` is as in
    ``read_mutations``, and ``described_by`` as in ``read_samples_in_columns``.
    """
    kind = list_kind(table)
    layout = f"a list of {kind}"
    if kind == "mutations":
        assay = Assay(read_mutations({"": table}, view, table, profiled, silent), table)
    elif kind == "calls":
        assay = Assay(read_calls(table, view, profiled), table)
    elif kind == "segments":
        assay = Assay(read_segments(table), table)
    elif patients_in_rows(table, view, known):
        assay, layout = read_samples_in_rows(table, view, known), "rows"
    else:
        values = read_samples_in_columns(table, view, known, described_by)
        assay, layout = Assay(values, table), "columns"
    if needed := table.reading.model_features.get(view):
        assay.values.columns = respelled(assay.values.columns, needed, str.lower)
    n_samples, n_features = assay.values.shape
    table.note("read", f"view {view!r}: {n_samples} samples, in {layout}; {n_features} features.")
    return assay


def patients_in_rows(table: Table, view: str, known: KnownIds) -> bool:
    """Settle the orientation: by known IDs, the user, a model's features, or the header."""
    reading, stated = table.reading, table.reading.patients_in
    if isinstance(stated, Mapping) and view in stated:
        return stated[view] == "rows"
    across, down = table.header[1:], table.first_cells(id_position(table, known))
    if known.share(table.header[:1]) and known.share(down):
        table.fail(f"its first row is patient {table.header[0]!r}. Add a row of column names.")
    named = not {*PATIENT_COLUMNS, name_key(reading.id_column or "patient")}.isdisjoint(table.keys)
    in_rows, in_columns = known.share(down), known.share(across)
    if in_rows and named:
        return True
    # Numbered patients and numbered genes can match on both sides.
    if max(in_rows, in_columns) > 4 * min(in_rows, in_columns):
        return in_rows > in_columns
    if isinstance(stated, str):
        return stated == "rows"
    if features := reading.model_features.get(view):
        # By their names, or else by others for the same genes, which take longer to look up.
        for share in KnownIds(features).share, lambda x: (match_genes(x, features) >= 0).mean():
            in_header, in_labels = share(across or [""]), share(down)
            if max(in_header, in_labels) > 4 * min(in_header, in_labels):
                return bool(in_header > in_labels)
    if not in_rows:
        if reading.portal:
            return view == CLINICAL
        if named or table.keys[0] in (*FEATURE_COLUMNS, *GENE_ID_COLUMNS):
            return named
        if view == CLINICAL or known.share(table.text([id_position(table, known)]).squeeze(1)):
            return True
        if known:
            find_among([*down[:1], *across], known.ids, table, "the other tables")
    table.fail(
        f"the patients could be the rows ({listing(down, 2)}) or the columns "
        f"({listing(across, 2)}). Head the column of IDs 'patient_id', or pass "
        "patients_in='rows' or 'columns'.",
        guess={"patients_in": {view: "columns" if len(down) > len(across) else "rows"}},
    )
