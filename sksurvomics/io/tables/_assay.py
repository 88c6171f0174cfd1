"""One assay's table, in whichever layout it comes."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from sksurvomics.core.tables import PATIENT_COLUMNS
from sksurvomics.io.tables._calls import list_kind, read_calls, read_mutations, read_segments
from sksurvomics.io.tables._ids import KnownIds, id_position, respelled
from sksurvomics.io.tables._matrix import read_samples_in_columns, read_samples_in_rows
from sksurvomics.io.tables._orientation import patients_in_rows
from sksurvomics.io.tables._records import Records
from sksurvomics.io.tables._table import Source, Table


class Assay(NamedTuple):
    """Samples × features, where they came from, and what that table says of its samples."""

    values: pd.DataFrame
    source: Source
    samples: Records | None = None
    is_by_patient: bool = False  # whether the IDs are stated to be patients'


def read_assay(
    table: Table,
    view: str,
    known: KnownIds,
    *,
    in_rows: bool | None = None,
    profiled: Collection[str] = (),
    silent: Collection[str] | None = None,
    described_by: Collection[str] = (),
) -> Assay:
    """Read a matrix either way round, or a list of mutations, calls or segments.

    ``in_rows`` is the orientation if the IDs do not settle it. ``profiled`` are samples that a
    list leaves out because they have no call. ``silent`` is as in ``read_mutations``, and
    ``described_by`` as in ``read_samples_in_columns``.
    """
    needed, samples = table.reading.model_features.get(view, []), None
    layout = f"a list of {(kind := list_kind(table))}"
    if kind == "mutations":
        values = read_mutations({"": table}, view, table, profiled, silent)
    elif kind == "calls":
        values = read_calls(table, view, profiled)
    elif kind == "segments":
        values = read_segments(table)
    elif patients_in_rows(table, view, known, default=in_rows):
        (values, samples), layout = read_samples_in_rows(table, view, known), "rows"
    else:
        values, layout = read_samples_in_columns(table, view, known, described_by), "columns"
    if needed:
        values.columns = respelled(values.columns, needed, str.lower)
    size = f"{len(values)} samples, in {layout}; {values.shape[1]} features"
    table.note("read", f"view {view!r}: {size}.")
    by_patient = layout == "rows" and table.keys[id_position(table, known)] in PATIENT_COLUMNS
    return Assay(values, table, samples, by_patient if samples is None else samples.is_by_patient)
