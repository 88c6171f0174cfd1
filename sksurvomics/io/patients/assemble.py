"""The one way from any reader's tables to a cohort."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import find_column, plain_name
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.options import Reading, Source, joined_options
from sksurvomics.io.patients.covariates import COMMON_NAMES, read_covariates
from sksurvomics.io.patients.endpoints import find_endpoints
from sksurvomics.io.patients.outcomes import read_outcomes
from sksurvomics.io.patients.samples import Samples
from sksurvomics.io.tables.assays import Assay, take_rows
from sksurvomics.io.tables.ids import find_among, id_key, respelled
from sksurvomics.io.tables.records import Records, blanks


def assemble(
    reading: Reading,
    assays: Mapping[str, Assay],
    clinical: Sequence[Records] = (),
    follow_up: Records | None = None,
    listed: Collection[str] = (),
) -> Cohort:
    """Join tables of samples or patients into a cohort, with one sample for each patient.

    The endpoints come from ``follow_up``, or else from the ``clinical`` tables, of which an
    earlier one outranks a later. ``listed`` are samples that may stand for a patient without
    being in an assay.
    """
    samples, tables = Samples(), []
    for records in filter(None, (follow_up, *clinical)):
        tables.append(records.renamed(_respelled(records.cells.index, samples.ids, records.table)))
        samples.learn(tables[-1])
    for records in filter(None, (assay.samples for assay in assays.values())):
        samples.learn(records)
    _find_named_columns(reading, tables)
    rows = {name: _describe(samples, assay) for name, assay in assays.items()}
    own_rows = [samples.describe(r.cells.index, r.is_by_patient) for r in tables]
    assayed = rows or {r.table.name: own for r, own in zip(tables, own_rows, strict=True)}
    chosen = samples.choose(assayed, Source("Samples", reading), listed)
    views = {name: _view(name, assays[name], rows[name], chosen[name]) for name in assays}

    patients = pd.Index([], dtype=object).append([view.index for view in views.values()]).unique()
    # A study's tables are its cohort. Other portals' cover more patients than were downloaded.
    only = patients if views and reading.portal not in (None, "cBioPortal") else None
    first = int(follow_up is not None)  # the first clinical table
    for at in range(first, len(tables)):
        tables[at] = _by_patient(tables[at], own_rows[at], chosen[""], only)
    if follow_up is not None:
        # A portal's survival table, such as the TCGA-CDR, may cover many other cohorts.
        everyone = patients.append([records.cells.index for records in tables[1:]]).unique()
        only = everyone if reading.portal else None
        tables[0] = _by_patient(tables[0], own_rows[0], chosen[""], only)
    _match_all(tables, views, assays)
    return _cohort(reading, views, tables[:first], tables[first:])


def _find_named_columns(reading: Reading, tables: Sequence[Records]) -> None:
    """Give the columns that the options name their plain names, and refuse any that is absent."""
    offered = {plain_name(column): column for records in tables for column in records.cells}
    if reading.portal:
        offered = {name: name for name in COMMON_NAMES} | offered
    reading.covariates = [find_column(name, offered, "covariates") for name in reading.covariates]
    reading.categorical = [
        find_column(name, offered, "categorical") for name in reading.categorical
    ]
    names = [find_column(name, offered, "columns") for name in reading.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"One of the columns {listing(reading.columns, 30)} is declared twice.")
    reading.columns = dict(zip(names, reading.columns.values(), strict=True))


def _cohort(
    reading: Reading,
    views: dict[str, pd.DataFrame],
    follow_up: list[Records],
    clinical: list[Records],
) -> Cohort:
    """Add the outcomes and the clinical view to the assays, and apply what the user declared."""
    outcomes, refused = read_outcomes(reading, follow_up or clinical, clinical, bool(follow_up))
    endpoints = [name for records in (*follow_up, *clinical) for name in find_endpoints(records)]
    covariates, features = read_covariates(clinical, endpoints)
    if reading.portal and covariates.empty:
        covariates, features = read_covariates(follow_up, endpoints)
    if CLINICAL in views:  # a MuData may have a modality of this name
        covariates = covariates.join(views.pop(CLINICAL), how="outer")
    views = {CLINICAL: covariates} | views if covariates.shape[1] else views
    offered = dict.fromkeys([CLINICAL, *views, *reading.offered])
    check_view_names(reading.only_views or [], offered, "views")
    if isinstance(reading.patients_in, Mapping):
        check_view_names(reading.patients_in, offered, "patients_in")
    views = {name: view for name, view in views.items() if reading.wants(name)}
    if not views:
        left_out = " ".join(str(note) for note in reading.notes if note.kind == "dropped")
        raise ValueError(
            f"There is no table of features, such as clinical.csv or rna.csv. {left_out}"
        )
    cohort = Cohort(views, notes=reading.notes, **outcomes)
    cohort.refused |= refused
    columns: dict[str, dict[str, Any]] = {}
    for name, declared in reading.columns.items():
        if features.get(name) in cohort.views.get(CLINICAL, ()):
            # A portal's column may be declared by its own name, and by the common one.
            columns[features[name]] = joined_options(columns.get(features[name], {}), declared)
        elif name not in features and set(declared) - {"labels"}:  # which the outcomes have taken
            raise ValueError(
                f"Column {name!r} is no feature, so it takes only labels. For outcomes, see "
                "endpoints= and time_unit=."
            )
    return cohort.recode(columns) if columns else cohort


def _describe(samples: Samples, assay: Assay) -> pd.DataFrame:
    ids = pd.Index(_respelled(assay.values.index, samples.ids, assay.source), dtype=object)
    stated = assay.is_by_patient or assay.samples or assay.source.reading.portal
    if not stated and samples.ambiguous(ids):
        assay.source.fail(
            f"its IDs, such as {listing(ids, 3)}, could be patients or samples, as both are "
            "numbered alike. Give the samples other IDs, such as S1, S2, ..."
        )
    return samples.describe(ids, assay.is_by_patient)


def _view(name: str, assay: Assay, rows: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    """Return an assay by patient, and refuse one that has nothing to tell."""
    source, patient_of = assay.source, Samples.rows(rows, chosen)
    view = take_rows(assay.values, rows.index.isin(patient_of.index))
    view.index = pd.Index(patient_of.to_numpy(), dtype=object)
    remedy = "Check the file, or leave it out: views= lists those to read."
    if not len(view):
        source.fail(f"it has no patient's tumour sample, only {listing(rows.index, 3)}. {remedy}")
    # New patients may well be alike. For the others, a few rows nearly always settle it.
    if not (source.reading.model_features or _varies(view.iloc[:8]) or _varies(view)):
        if view.isna().all(axis=None):
            source.fail(f"view {name!r} has no values. {remedy}")
        if len(view) > 2:
            source.fail(f"view {name!r} is constant: all patients have the same values. {remedy}")
    return view


def _by_patient(
    records: Records, rows: pd.DataFrame, chosen: pd.Series, only: pd.Index | None
) -> Records:
    """Return a table by patient; of ``only`` these patients, if given."""
    patient_of = Samples.rows(rows, chosen, any_sample=True)
    _note_other_outcomes(records, rows["patient"])
    if only is not None:
        found = find_among(patient_of, only, records.table, "the other tables")
        records.table.note("matched", f"{found.sum()} of {len(only)} patients are in it.")
        patient_of = patient_of[found]
    return records.renamed(patient_of)


def _varies(view: pd.DataFrame) -> bool:
    values = view.to_numpy()
    return bool(values.size and (np.fmin.reduce(values) < np.fmax.reduce(values)).any())


def _note_other_outcomes(records: Records, patients: pd.Series) -> None:
    """Name the patients whose samples give different outcomes."""
    if patients.is_unique:
        return
    for name, endpoint in find_endpoints(records).items():
        cells = records.cells[[endpoint.time, endpoint.status]]
        differs = cells.mask(blanks(cells)).groupby(patients).nunique().max(axis=1) > 1
        if differs.any():
            records.table.note(
                "dropped",
                f"the samples of {listing(differs.index[differs], 100)} disagree on {name!r}. "
                "The row of the patient's chosen sample is used.",
            )


def _match_all(
    tables: list[Records], views: dict[str, pd.DataFrame], assays: Mapping[str, Assay]
) -> None:
    """Spell every table's patients as the first does, and refuse a table that shares none."""
    # Largest first: without outcomes, two small assays may overlap only through a third.
    by_size = sorted(views, key=lambda name: -len(views[name]))
    if tables:
        known, first = tables[0].cells.index, tables[0].table.name
    elif by_size:
        known, first = views[by_size[0]].index, assays[by_size.pop(0)].source.name
    for at, records in enumerate(tables[1:], start=1):
        tables[at] = records.renamed(_match(records.cells.index, records.table, known, first))
    for name in by_size:
        views[name].index = pd.Index(_match(views[name].index, assays[name].source, known, first))


def _match(ids: pd.Index, source: Source, known: pd.Index, other: str) -> pd.Series:
    ids = _respelled(ids, known, source)
    found = find_among(ids, known, source, other)
    rest = f"; not in it: {listing(ids[~found], 3)}" if not found.all() else ""
    if source.name != other:  # a GEO series holds both tables
        source.note("matched", f"{found.sum()} of {len(ids)} patients are in {other}{rest}.")
    unpadded = {id_.lstrip("0"): id_ for id_ in known.difference(ids, sort=False)}
    if near := [id_ for id_ in ids[~found] if id_.lstrip("0") in unpadded]:
        source.note(
            "dropped",
            f"IDs are text, so {near[0]!r} is not {other}'s {unpadded[near[0].lstrip('0')]!r}; "
            f"{len(near)} ID(s) differ like this. A spreadsheet may have removed leading zeros.",
        )
    return ids


def _respelled(ids: pd.Index, known: Collection[str], source: Source) -> pd.Series:
    """Map each ID to its spelling among the known ones, or to itself."""
    new = respelled(ids, known, id_key) if len(known) else ids
    if (changed := new != ids).any():
        example = f"{ids[changed][0]!r} as {new[changed][0]!r}"
        source.note("matched", f"{changed.sum()} ID(s) are respelled, such as {example}.")
    return new.to_series(ids, name=None)
