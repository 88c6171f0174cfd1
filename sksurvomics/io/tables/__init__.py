"""From files as people save them to frames of patients."""

from sksurvomics.io.tables._archive import as_folder, existing, is_archive, is_clutter
from sksurvomics.io.tables._calls import (
    is_maf,
    mask_off_panel,
    read_long_calls,
    read_mutations,
    sequenced_samples,
)
from sksurvomics.io.tables._cells import NumberFormat
from sksurvomics.io.tables._clinical import (
    barred_columns,
    categories,
    check_named,
    own_covariates,
    typed_columns,
)
from sksurvomics.io.tables._endpoints import (
    CAUSE,
    TIME_UNIT,
    Endpoint,
    find_endpoints,
    name_endpoints,
)
from sksurvomics.io.tables._files import DAMAGED, check_bytes, check_cells, lines_of, text_blocks
from sksurvomics.io.tables._ids import (
    Known,
    id_position,
    match_ids,
    no_patient_in_common,
    respelled,
)
from sksurvomics.io.tables._layout import OUTCOME, Source, find_tables, table_name
from sksurvomics.io.tables._matrix import merge_repeats, read_matrix
from sksurvomics.io.tables._open import open_table, stem_and_format
from sksurvomics.io.tables._orientation import is_stray, named_ids, patients_in_rows
from sksurvomics.io.tables._outcomes import outcome_table, read_outcomes
from sksurvomics.io.tables._reading import Options, PathLike, Reading, expected_features, view_names
from sksurvomics.io.tables._records import Records, transposed
from sksurvomics.io.tables._samples import (
    barcodes_to_patients,
    choose_samples,
    on_patients,
    sample_rank,
    tcga_patient,
    tcga_sample,
)
from sksurvomics.io.tables._table import Table
from sksurvomics.io.tables._typed import FrameTable

__all__ = [
    "CAUSE",
    "DAMAGED",
    "OUTCOME",
    "TIME_UNIT",
    "Endpoint",
    "FrameTable",
    "Known",
    "NumberFormat",
    "Options",
    "PathLike",
    "Reading",
    "Records",
    "Source",
    "Table",
    "as_folder",
    "barcodes_to_patients",
    "barred_columns",
    "categories",
    "check_bytes",
    "check_cells",
    "check_named",
    "choose_samples",
    "existing",
    "expected_features",
    "find_endpoints",
    "find_tables",
    "id_position",
    "is_archive",
    "is_clutter",
    "is_maf",
    "is_stray",
    "lines_of",
    "mask_off_panel",
    "match_ids",
    "merge_repeats",
    "name_endpoints",
    "named_ids",
    "no_patient_in_common",
    "on_patients",
    "open_table",
    "outcome_table",
    "own_covariates",
    "patients_in_rows",
    "read_long_calls",
    "read_matrix",
    "read_mutations",
    "read_outcomes",
    "respelled",
    "sample_rank",
    "sequenced_samples",
    "stem_and_format",
    "table_name",
    "tcga_patient",
    "tcga_sample",
    "text_blocks",
    "transposed",
    "typed_columns",
    "view_names",
]
