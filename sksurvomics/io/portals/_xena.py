"""UCSC Xena's matrices, phenotype and survival tables, and the TCGA-CDR workbook."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.portals._baseline import baseline_covariates
from sksurvomics.io.tables import (
    Endpoint,
    Known,
    Options,
    PathLike,
    Reading,
    Records,
    Table,
    check_named,
    choose_samples,
    expected_features,
    find_endpoints,
    is_clutter,
    no_patient_in_common,
    on_patients,
    open_table,
    read_matrix,
    read_outcomes,
    sample_rank,
    stem_and_format,
    tcga_patient,
    tcga_sample,
)

_VIEW_NAMES = {
    "mirna": "mirna",
    "methyl": "methylation",
    "rppa|protein": "protein",
    "gistic|cnv|copy_?number|ascat": "cnv",
    "mutation|mc3": "mutation",
    "hiseq|rna|star_|htseq|expr|agilent|u133": "rna",
}
_NOT_XENA = (".csv", ".parquet", ".xlsx")
_PHENOTYPE = re.compile(r"clinicalMatrix|GDC_phenotype|^TCGA-\w+\.clinical", re.I)


def read_xena(
    matrices: PathLike | Mapping[str, PathLike],
    phenotype: PathLike | None = None,
    survival: PathLike | None = None,
    *,
    features: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Cohort:
    """Read matrices from UCSC Xena, with a phenotype table, a survival table or both.

    The cohort holds the patients with a tumour sample in any matrix. Each has one sample: the
    primary tumour or else a metastasis, then the one with most assays, then the first ID.
    Times become days.

    Parameters
    ----------
    matrices : mapping of str to path, or path
        Each view's file, features × samples. A single file's view is named after its assay.
    phenotype : path, optional
        The clinical matrix. It gives the baseline covariates, and the endpoints if there is
        no ``survival``.
    survival : path, optional
        A survival table, or the TCGA-CDR workbook. It gives the endpoints, and the baseline
        covariates if there is no ``phenotype``.
    features : list of str, optional
        A fitted model's ``feature_names_in_``, whose clinical columns are then taken.
    **options
        As in :func:`read_cohort`: ``covariates`` (columns to take besides the known baseline
        ones), ``categorical``, ``endpoints``, ``status_codes``, ``causes``, ``time_unit``,
        ``drop_impossible_times`` and ``encoding``.

    Returns
    -------
    Cohort
        Its ``notes`` say which samples and columns were read and skipped.
    """
    reading = Reading(**options)
    if not isinstance(matrices, Mapping):
        matrices = {_view_name(Path(matrices)): matrices}
    if not matrices:
        raise ValueError("There is no matrix to read. Pass at least one, as {'rna': file}.")
    sources = [
        _read_records(open_table(path, reading))
        for path in (phenotype, survival)
        if path is not None
    ]
    assays, tables = {}, {}
    for name, path in matrices.items():
        table = tables[name] = open_table(path, reading)
        frame = read_matrix(table, Known(), patients_in_rows=False)
        table.note("read", f"view {name!r}: {len(frame)} samples; {frame.shape[1]} features.")
        assays[name] = _one_vial(frame)

    ids = pd.Index(sorted({id_ for frame in assays.values() for id_ in frame.index}), dtype=object)
    samples = _samples(ids, sources)
    samples["n_views"] = sum(ids.isin(frame.index).astype(int) for frame in assays.values())
    patient_of = choose_samples(samples, table)
    views = {name: on_patients(frame, patient_of) for name, frame in assays.items()}
    if empty := [name for name, view in views.items() if view.empty]:
        tables[empty[0]].fail(
            f"it has no tumour sample, only {listing(assays[empty[0]].index, 2)}."
        )

    names = listing(table.name for table in tables.values())
    sources = [_of_patients(records, patient_of, sources, names) for records in sources]
    outcomes, columns = None, []
    if sources:
        first, last = sources[0], sources[-1]
        expected = expected_features(features).get(CLINICAL, [])
        clinical = baseline_covariates(first, _endpoints(first, dedicated=False), expected)
        views = views if clinical.empty else {CLINICAL: clinical} | views
        columns = [*clinical.columns, *first.cells.columns]
        if found := _endpoints(last, dedicated=survival is not None):
            outcomes = read_outcomes(last, found, sources, portal=True)
    check_named(reading, columns)
    return reading.cohort(views, outcomes)


def read_survival_table(
    path: PathLike, reading: Reading, patients: pd.Index
) -> tuple[Records, dict[str, Endpoint]]:
    """Return some patients' rows of a table such as the TCGA-CDR, and its endpoints."""
    records = _read_records(open_table(path, reading))
    records = _of_patients(records, patients.to_series(), [records], "the cohort")
    return records, _endpoints(records, dedicated=True)


def xena_files(folder: Path) -> dict[str, Any] | None:
    """Return the arguments of ``read_xena`` for a folder of Xena downloads, if it is one."""
    files = [path for path in sorted(folder.iterdir()) if path.is_file() and not is_clutter(path)]
    phenotype = next((path for path in files if _PHENOTYPE.search(path.name)), None)
    survival = next((path for path in files if re.search("survival|TCGA-CDR", path.name)), None)
    # Xena serves no CSV, so the TCGA-CDR beside rna.csv is the outcome table of a plain folder.
    own = any(_assay(path) and stem_and_format(path)[1] in _NOT_XENA for path in files)
    if phenotype is None and (own or not (survival and survival.name.startswith("TCGA-"))):
        return None
    matrices: dict[str, Path] = {}
    for path in files:
        table = stem_and_format(path)[1] in ("", ".txt", ".tsv") or path.suffix == ".gz"
        if table and path not in (phenotype, survival) and (name := _assay(path)):
            matrices[name_key(stem_and_format(path)[0]) if name in matrices else name] = path
    return {"matrices": matrices, "phenotype": phenotype, "survival": survival}


def _assay(path: Path) -> str | None:
    return next((view for p, view in _VIEW_NAMES.items() if re.search(p, path.name, re.I)), None)


def _view_name(path: Path) -> str:
    return _assay(path) or name_key(stem_and_format(path)[0])


def _read_records(table: Table) -> Records:
    return Records.read(table, Known(), (*SAMPLE_COLUMNS, *ID_COLUMNS))


def _endpoints(records: Records, *, dedicated: bool) -> dict[str, Endpoint]:
    # Older tables repeat overall survival under these names, and the oldest have no others.
    time, status = records.find("_TIME_TO_EVENT"), records.find("_EVENT")
    found = find_endpoints(records, dedicated=dedicated and not (time and status))
    return found or ({"os": Endpoint(time, status)} if time and status else {})


def _one_vial(frame: pd.DataFrame) -> pd.DataFrame:
    """Cut TCGA barcodes to their samples, keeping the first vial of each."""
    ids = frame.index.sort_values()
    sample_of = pd.Series(ids.map(tcga_sample), ids).drop_duplicates()
    return on_patients(frame, sample_of)


def _samples(ids: pd.Index, sources: list[Records]) -> pd.DataFrame:
    """Return each sample's patient and rank, by its barcode or by what the tables say."""
    patients, kinds = pd.Series(ids, ids), pd.Series("", ids)
    for records in sources:
        for name, known in (
            ("_PATIENT", patients),
            ("sample_type", kinds),
            ("sample_type.samples", kinds),
        ):
            if column := records.find(name):
                known.update(records.column(column)[lambda cells: cells != ""])
    ranks = [sample_rank(id_, kind) for id_, kind in kinds.items()]
    return pd.DataFrame({"patient": patients.map(tcga_patient), "rank": ranks})


def _of_patients(
    records: Records, patient_of: pd.Series, sources: list[Records], other: str
) -> Records:
    """Keep one row of a table for each patient: their chosen sample's, or else any of theirs."""
    ids = records.cells.index
    rows = _samples(ids, sources).assign(other=~ids.map(tcga_sample).isin(patient_of.index))
    rows = rows.sort_values(["other", "rank"], kind="stable").drop_duplicates("patient")
    found = rows["patient"].isin(patient_of)
    if not found.any():
        records.table.fail(no_patient_in_common(rows["patient"], Known(patient_of), other))
    records.table.note("matched", f"{found.sum()} of {len(patient_of)} patients are in it.")
    return records.of_patients(rows.loc[found, "patient"])
