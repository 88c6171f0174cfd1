"""Whether a table has its patients in rows or in columns."""

from collections.abc import Mapping, Sequence

from sksurvomics.core.genes import match_genes
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import PATIENT_COLUMNS
from sksurvomics.io.tables._genes import GENE_ID_COLUMNS
from sksurvomics.io.tables._ids import KnownIds, id_position
from sksurvomics.io.tables._matrix import FEATURE_COLUMNS
from sksurvomics.io.tables._table import Table


def patients_in_rows(table: Table, view: str, known: KnownIds, default: bool | None = None) -> bool:
    """Settle the orientation: by known IDs, the caller, a model's features, or the header."""
    stated = table.reading.patients_in
    if isinstance(stated, Mapping) and view in stated:
        return stated[view] == "rows"
    across, down = table.header[1:], table.first_cells(id_position(table, known))
    if known.share(table.header[:1]) and known.share(down):
        table.fail(f"its first row is patient {table.header[0]!r}. Add a row of column names.")
    id_names = {*PATIENT_COLUMNS, name_key(table.reading.id_column or "patient")}
    named = not id_names.isdisjoint(table.keys)

    in_rows, in_columns = known.share(down), known.share(across)
    if in_rows and named:
        return True
    # Numbered patients and numbered genes can match on both sides.
    if max(in_rows, in_columns) > 4 * min(in_rows, in_columns):
        return in_rows > in_columns
    if isinstance(stated, str):
        return stated == "rows"
    if features := table.reading.model_features.get(view):
        names = KnownIds(features)
        if (in_header := names.share(across)) != (in_labels := names.share(down)):
            return in_header > in_labels
        # The genes may go by other names. A few numbered patients can pass for Entrez IDs.
        in_header, in_labels = (
            (match_genes(labels, features) >= 0).sum() / max(len(labels), 1)
            for labels in (across, down)
        )
        if max(in_header, in_labels) > 4 * min(in_header, in_labels):
            return bool(in_header > in_labels)
    if not in_rows:
        # No ID matched. With known IDs, either side leads to an error that shows both.
        if default is not None and table.reading.portal:
            return default
        if named or table.keys[0] in (*FEATURE_COLUMNS, *GENE_ID_COLUMNS):
            return named
        if default is not None:
            return default
        if known:
            return _rows_or_refuse(table, known, across)
    table.fail(
        f"the patients could be the rows ({listing(down, 2)}) or the columns "
        f"({listing(across, 2)}). Head the column of IDs 'patient_id', or pass "
        "patients_in='rows' or 'columns'."
    )


def _rows_or_refuse(table: Table, known: KnownIds, across: Sequence[str]) -> bool:
    """Look for known IDs below the preview, and refuse a table that has none on either side."""
    down = table.text([id_position(table, known)]).iloc[:, 0].tolist()
    if not known.share(down):
        table.fail(
            f"it has no patient ID in common with the other tables: its rows are {listing(down, 2)}"
            f" and its columns {listing(across, 2)}, while they have {listing(known.ids, 2)}. Use "
            "the same IDs in all, or leave the table out (views= lists those to read)."
        )
    return True
