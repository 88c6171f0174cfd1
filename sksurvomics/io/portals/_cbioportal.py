"""A study as cBioPortal distributes it."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import PATIENT_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.portals._baseline import baseline_covariates
from sksurvomics.io.portals._study import PANELS, PATIENTS, SAMPLES, VIEWS, Profile, Study
from sksurvomics.io.portals._xena import read_survival_table
from sksurvomics.io.tables import (
    Known,
    Options,
    PathLike,
    Reading,
    Records,
    Table,
    as_folder,
    check_named,
    choose_samples,
    expected_features,
    find_endpoints,
    is_maf,
    mask_off_panel,
    no_patient_in_common,
    on_patients,
    open_table,
    read_long_calls,
    read_matrix,
    read_mutations,
    read_outcomes,
    sample_rank,
    sequenced_samples,
    tcga_patient,
    view_names,
)


def read_cbioportal(
    path: PathLike,
    *,
    outcome: PathLike | None = None,
    views: Sequence[str] | Mapping[str, PathLike] | None = None,
    features: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Cohort:
    """Read a cBioPortal study: its endpoints, baseline covariates and assays.

    The views are ``rna``, ``cnv``, ``mutation``, ``methylation``, ``protein`` and
    ``clinical``, as far as the study has them. Times become days. Each patient has one sample:
    the primary tumour or else another tumour, then the one with most assays, then the first ID.
    A mutation is 1 if it is not silent; a sequenced sample without one is 0, and a sample that
    was not sequenced has no row.

    Parameters
    ----------
    path : path
        The study's folder, or its archive as downloaded.
    outcome : path, optional
        A table to take the endpoints from instead, such as the TCGA-CDR workbook.
    views : list of str, or mapping of str to file name, optional
        The views to read; or files to use in place of, or beside, those chosen by default.
    features : list of str, optional
        A fitted model's ``feature_names_in_``. Its clinical columns are taken, and so are its
        mutation genes: one that no sequenced sample has mutated is 0.
    **options
        As in :func:`read_cohort`: ``covariates`` (columns to take besides the known baseline
        ones), ``categorical``, ``endpoints``, ``status_codes``, ``causes``, ``time_unit``,
        ``drop_impossible_times`` and ``encoding``.

    Returns
    -------
    Cohort
        Its ``notes`` say which files and columns were read and skipped.
    """
    reading = Reading(**options)
    expected = expected_features(features)
    files = views if isinstance(views, Mapping) else {}
    with as_folder(path) as folder:
        study = Study(folder, reading, files)
        offered = [name for name in dict.fromkeys([*VIEWS, *files]) if name in study.profiles]
        wanted = view_names(None if files else views) or [CLINICAL, *offered]
        check_view_names(wanted, [CLINICAL, *offered], "views")
        records = {
            role: Records.read(_open(study.profiles[role], reading), Known(), names)
            for role, names in (
                (PATIENTS, PATIENT_COLUMNS),
                (SAMPLES, (*SAMPLE_COLUMNS, *PATIENT_COLUMNS)),
                (PANELS, SAMPLE_COLUMNS),
            )
            if role in study.profiles
        }
        assays = {
            name: _read_assay(study, name, records, reading, expected.get(name, []))
            for name in offered
            if name in wanted
        }
    patient_of = _choose(records, assays)
    tables = {name: on_patients(frame, patient_of) for name, frame in assays.items()}
    clinical, outcomes = _read_clinical(records, patient_of, expected.get(CLINICAL, []))
    check_named(reading, [*clinical, *(c for found in records.values() for c in found.cells)])
    if outcome is not None:
        outcomes = read_outcomes(
            *read_survival_table(outcome, reading, clinical.index), portal=True
        )
    tables = {CLINICAL: clinical} | tables
    kept = {name: table for name, table in tables.items() if name in wanted and not table.empty}
    return reading.cohort(kept, outcomes)


def _open(profile: Profile, reading: Reading) -> Table:
    # Curators' editors trim the trailing tabs of clinical files and MAFs.
    return open_table(profile.path, reading, trimmed=True)


def _read_assay(
    study: Study, view: str, records: dict[str, Records], reading: Reading, needed: list[str]
) -> pd.DataFrame:
    """Return a view by sample."""
    profile = study.profiles[view]
    table = _open(profile, reading)
    panel_of = _panels(profile, view, records)
    if view == "mutation" or is_maf(table):
        listed = study.case_list("_sequenced") or sequenced_samples(profile.path, reading.encoding)
        frame = read_mutations(table, listed, needed)
    elif {"sample_id", "value"} <= set(table.keys):
        frame = read_long_calls(table, study.case_list("_cna") or [])
    else:
        frame = read_matrix(open_table(profile.path, reading), Known(), patients_in_rows=False)
    if view in ("mutation", "cnv"):
        if "gene_panel" in profile.meta:
            panel_of = pd.Series(profile.meta["gene_panel"], frame.index)
        frame = mask_off_panel(frame, panel_of, study.gene_panels(), table)
    if SAMPLES in records:
        samples = records[SAMPLES]
        if not (listed_ids := frame.index.isin(samples.cells.index)).any():
            table.fail(
                no_patient_in_common(frame.index, Known(samples.cells.index), samples.table.name)
            )
        if not listed_ids.all():
            unknown = listing(frame.index[~listed_ids], 3)
            table.note("dropped", f"left out {unknown}, which {samples.table.name} does not list.")
    table.note("read", f"view {view!r}: {len(frame)} samples; {frame.shape[1]} features.")
    return frame


def _panels(profile: Profile, view: str, records: dict[str, Records]) -> pd.Series:
    """Return each sample's gene panel, from the panel matrix or else the sample table."""
    usual = ["mutations"] if view == "mutation" else ["cna", "gistic"]
    for role, names in (
        (PANELS, [profile.meta.get("stable_id", view), *usual]),
        (SAMPLES, ["gene_panel"]),
    ):
        for name in names:
            if role in records and (column := records[role].find(name)):
                return records[role].column(column)
    return pd.Series(dtype=object)


def _choose(records: dict[str, Records], assays: dict[str, pd.DataFrame]) -> pd.Series:
    """Return the sample that stands for each patient, as a map from sample to patient."""
    if SAMPLES in records:
        source = records[SAMPLES]
        ids, column = source.cells.index, source.find("patient_id")
        patients = source.column(column) if column else ids
        kinds = [source.find(name) for name in ("sample_type", "sample_class", "tumor_type")]
        described = source.cells[[kind for kind in kinds if kind]].to_numpy()
        ranks = [sample_rank(id_, " ".join(row)) for id_, row in zip(ids, described, strict=True)]
    else:
        source = records[PATIENTS]
        ids = pd.Index(
            sorted({id_ for frame in assays.values() for id_ in frame.index}), dtype=object
        )
        patients, ranks = ids.map(tcga_patient), [sample_rank(id_) for id_ in ids]
    n_views = sum(ids.isin(frame.index).astype(int) for frame in assays.values())
    samples = pd.DataFrame({"patient": patients, "rank": ranks, "n_views": n_views}, ids)
    return choose_samples(samples, source.table)


def _read_clinical(
    records: dict[str, Records], patient_of: pd.Series, expected: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return covariates and outcomes by patient; the patient file outranks the sample file."""
    clinical, outcomes = [], []
    for role in PATIENTS, SAMPLES:
        if role in records:
            rows = records[role] if role == PATIENTS else records[role].of_patients(patient_of)
            endpoints = find_endpoints(rows)
            clinical.append(baseline_covariates(rows, endpoints, expected))
            if endpoints:
                outcomes.append(read_outcomes(rows, endpoints, portal=True))
    return _joined(clinical), _joined(outcomes) if outcomes else None


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    frame = pd.concat(frames, axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]
