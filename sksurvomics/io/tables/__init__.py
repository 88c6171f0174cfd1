"""From bytes to frames: tables as people save them, of text or of numbers."""

from sksurvomics.io.tables._archive import as_folder, existing, is_archive, is_clutter
from sksurvomics.io.tables._assay import Assay, read_assay
from sksurvomics.io.tables._calls import list_kind, mask_off_panel, read_mutations
from sksurvomics.io.tables._cells import (
    NO_NUMBER,
    NumberFormat,
    has_number,
    is_missing,
    not_a_number,
)
from sksurvomics.io.tables._files import (
    DAMAGED,
    Blocks,
    check_bytes,
    check_cells,
    lines_of,
    sheet_names,
    text_blocks,
)
from sksurvomics.io.tables._genes import feature_names, one_column_each
from sksurvomics.io.tables._ids import (
    KnownIds,
    barcode_parts,
    barcode_sample,
    id_key,
    id_position,
    respelled,
)
from sksurvomics.io.tables._matrix import SUMMARY_ROWS, take_rows
from sksurvomics.io.tables._open import open_table, stem_and_format
from sksurvomics.io.tables._orientation import patients_in_rows
from sksurvomics.io.tables._reading import Options, PathLike, Reading
from sksurvomics.io.tables._records import Records, blanks, transposed
from sksurvomics.io.tables._table import EmptyTableError, Source, Table
from sksurvomics.io.tables._text import TextTable
from sksurvomics.io.tables._typed import FrameTable

__all__ = [
    "DAMAGED",
    "NO_NUMBER",
    "SUMMARY_ROWS",
    "Assay",
    "Blocks",
    "EmptyTableError",
    "FrameTable",
    "KnownIds",
    "NumberFormat",
    "Options",
    "PathLike",
    "Reading",
    "Records",
    "Source",
    "Table",
    "TextTable",
    "as_folder",
    "barcode_parts",
    "barcode_sample",
    "blanks",
    "check_bytes",
    "check_cells",
    "existing",
    "feature_names",
    "has_number",
    "id_key",
    "id_position",
    "is_archive",
    "is_clutter",
    "is_missing",
    "lines_of",
    "list_kind",
    "mask_off_panel",
    "not_a_number",
    "one_column_each",
    "open_table",
    "patients_in_rows",
    "read_assay",
    "read_mutations",
    "respelled",
    "sheet_names",
    "stem_and_format",
    "take_rows",
    "text_blocks",
    "transposed",
]
