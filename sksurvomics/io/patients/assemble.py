"""The one way from any reader's tables to a cohort."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import find_column
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.options import Reading, Source
from sksurvomics.io.patients.covariates import read_covariates
from sksurvomics.io.patients.endpoints import find_endpoints
from sksurvomics.io.patients.outcomes import read_outcomes
from sksurvomics.io.patients.samples import Samples
from sksurvomics.io.tables.assays import Assay, take_rows
from sksurvomics.io.tables.ids import id_key, respelled
from sksurvomics.io.tables.records import Records, blanks


def assemble(
    reading: Reading,
    assays: Mapping[str, Assay],
    clinical: Sequence[Records] = (),
    follow_up: Records | None = None,
    *,
    listed: Collection[str] = (),
    assayed_only: bool = False,
) -> Cohort:
    """Join tables of samples or patients into a cohort, with one sample for each patient.

    The endpoints come from ``follow_up``, or else from the ``clinical`` tables, of which an
    earlier one outranks a later. ``listed`` are samples that may stand for a patient without
    being in an assay. With ``assayed_only``, the tables' other patients are left out.
    """
    tables = [records for records in (follow_up, *clinical) if records is not None]
    samples = Samples()
    for at, records in enumerate(tables):
        tables[at] = records.renamed(_respelled(records.cells.index, samples.ids, records.table))
        samples.learn(tables[at])
    for assay in assays.values():
        if assay.samples is not None:
            samples.learn(assay.samples)
    rows = {name: _describe(samples, assay) for name, assay in assays.items()}
    own_rows = [samples.describe(r.cells.index, r.is_by_patient) for r in tables]
    assayed = rows or {r.table.name: own for r, own in zip(tables, own_rows, strict=True)}
    chosen = samples.choose(assayed, Source("Samples", reading), listed)
    views = {name: _view(name, assays[name], rows[name], chosen[name]) for name in assays}

    patients = pd.Index([], dtype=object).append([view.index for view in views.values()]).unique()
    only = patients if assayed_only and views else None
    first = int(follow_up is not None)  # the first clinical table
    for at in range(first, len(tables)):
        tables[at] = _by_patient(tables[at], own_rows[at], chosen[""], only)
    if follow_up is not None:
        # A portal's survival table, such as the TCGA-CDR, may cover many other cohorts.
        everyone = patients.append([records.cells.index for records in tables[1:]]).unique()
        tables[0] = _by_patient(
            tables[0], own_rows[0], chosen[""], everyone if reading.portal else None
        )
    _match_all(tables, views, assays)
    return _cohort(reading, views, tables[:first], tables[first:])


def _cohort(
    reading: Reading,
    views: dict[str, pd.DataFrame],
    follow_up: list[Records],
    clinical: list[Records],
) -> Cohort:
    """Add the outcomes and the clinical view to the assays, and apply what the user declared."""
    outcomes = read_outcomes(reading, follow_up or clinical, clinical, dedicated=bool(follow_up))
    endpoints = [name for records in (*follow_up, *clinical) for name in find_endpoints(records)]
    covariates = _covariates(clinical, endpoints)
    if reading.portal and covariates.empty:
        covariates = _covariates(follow_up, endpoints)
    offered = [column for records in (*follow_up, *clinical) for column in records.cells.columns]
    for option in "covariates", "categorical", "columns":
        for name in getattr(reading, option) or ():
            find_column(name, {column: column for column in [*covariates, *offered]}, option)
    if CLINICAL in views:  # a MuData may have a modality of this name
        covariates = covariates.join(views.pop(CLINICAL), how="outer")
    views = {CLINICAL: covariates} | views if covariates.shape[1] else views
    check_view_names(reading.only_views or [], dict.fromkeys([CLINICAL, *views]), "views")
    views = {name: view for name, view in views.items() if reading.wants(name)}
    if not views:
        left_out = " ".join(str(note) for note in reading.notes if note.kind == "dropped")
        raise ValueError(
            f"There is no table of features, such as clinical.csv or rna.csv. {left_out}"
        )
    cohort = Cohort(
        views, outcomes.table, notes=reading.notes, time_unit=outcomes.unit, causes=outcomes.causes
    )
    cohort.refused |= outcomes.refused
    features, columns = set(map(name_key, covariates)), {}
    for name, declared in (reading.columns or {}).items():
        key = name_key(name)
        key = key if key in features else reading.renamed.get(key, "")
        if not key:
            if set(declared) - {"labels"}:  # which the outcomes have taken
                raise ValueError(
                    f"Column {name!r} is no feature, so it takes only labels. For outcomes, see "
                    "endpoints= and time_unit=."
                )
        elif key in map(name_key, cohort.views.get(CLINICAL, ())):
            columns[key] = declared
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
        if not (found := patient_of.isin(only)).any():
            records.table.fail(_none_in_common(patient_of, only, "the other tables"))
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
    if not (found := ids.isin(known)).any():
        remedy = "If so, name the column of IDs with id_column=; if not, list the others in views=."
        source.fail(f"{_none_in_common(ids, known, other)} {remedy}")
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


def _none_in_common(ids: Collection[str], known: Collection[str], other: str) -> str:
    return (
        f"it has no patient ID in common with {other}: it has {listing(ids, 2)}, against "
        f"{listing(known, 2)}. Check that they are about the same patients."
    )


def _covariates(tables: Sequence[Records], endpoints: Sequence[str]) -> pd.DataFrame:
    """Return the clinical view. Of a column that several tables have, the first counts."""
    frames = [pd.DataFrame(index=pd.Index([], dtype=object))]
    for records in tables:
        frames.append(frame := read_covariates(records, endpoints))
        needed = records.table.reading.model_features.get(CLINICAL, ())
        frame.columns = respelled(frame.columns, needed, name_key)
    frame = pd.concat(frames, axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]
