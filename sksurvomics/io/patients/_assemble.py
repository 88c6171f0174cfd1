"""The one way from any reader's tables to a cohort."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.patients._baseline import baseline_covariates
from sksurvomics.io.patients._clinical import check_named, own_covariates
from sksurvomics.io.patients._endpoints import Endpoint, find_endpoints
from sksurvomics.io.patients._outcomes import read_outcomes
from sksurvomics.io.patients._samples import Samples
from sksurvomics.io.tables import (
    Assay,
    Reading,
    Records,
    Source,
    blanks,
    id_key,
    respelled,
    take_rows,
)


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
    join = _Join(reading, tables, assays, listed)
    views = {name: join.view(name, assay) for name, assay in assays.items()}
    patients = pd.Index([], dtype=object).append([view.index for view in views.values()]).unique()
    only = patients if assayed_only and views else None
    by_patient = [join.records(records, only) for records in join.tables[follow_up is not None :]]
    if follow_up is not None:
        # A portal's survival table, such as the TCGA-CDR, may cover many other cohorts.
        everyone = patients.append([records.cells.index for records in by_patient]).unique()
        follow_up = join.records(join.tables[0], everyone if reading.portal else None)
    follow_up, by_patient, views = _matched(follow_up, by_patient, views, assays)

    own = [(records, find_endpoints(records)) for records in by_patient]
    sources = own if follow_up is None else [(follow_up, find_endpoints(follow_up, dedicated=True))]
    outcomes = read_outcomes(reading, sources, by_patient, dedicated=follow_up is not None)
    names = [name for _, endpoints in [*sources, *own] for name in endpoints]
    covariates = _covariates(own, names)
    if reading.portal and follow_up is not None and covariates.empty:
        covariates = _covariates(sources, names)
    columns = [column for records in join.tables for column in records.cells.columns]
    check_named(reading, [*covariates.columns, *columns])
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
    return cohort


class _Join:
    """Puts tables of samples on their patients."""

    def __init__(
        self,
        reading: Reading,
        tables: Sequence[Records],
        assays: Mapping[str, Assay],
        listed: Collection[str],
    ):
        self._samples, self.tables = Samples(), []
        for records in tables:
            ids = records.cells.index
            self.tables.append(records.renamed(self._respelled(ids, records.table).to_series(ids)))
            self._samples.learn(self.tables[-1])
        for assay in assays.values():
            if assay.samples is not None:
                self._samples.learn(assay.samples)
        self._rows = {name: self._describe(assay) for name, assay in assays.items()}
        assayed = self._rows or {
            records.table.name: self._samples.describe(records.cells.index, records.is_by_patient)
            for records in self.tables
        }
        self._chosen = self._samples.choose(assayed, Source("Samples", reading), listed)

    def _describe(self, assay: Assay) -> pd.DataFrame:
        ids = self._respelled(assay.values.index, assay.source)
        stated = assay.is_by_patient or assay.samples or assay.source.reading.portal
        if not stated and self._samples.ambiguous(ids):
            assay.source.fail(
                f"its IDs, such as {listing(ids, 3)}, could be patients or samples, as both are "
                "numbered alike. Give the samples other IDs, such as S1, S2, ..."
            )
        return self._samples.describe(ids, assay.is_by_patient)

    def view(self, name: str, assay: Assay) -> pd.DataFrame:
        """Return an assay by patient, and refuse one that has nothing to tell."""
        ids, source = self._rows[name].index, assay.source
        patient_of = Samples.rows(self._rows[name], self._chosen[name])
        view = take_rows(assay.values, ids.isin(patient_of.index))
        view.index = pd.Index(patient_of.to_numpy(), dtype=object)
        remedy = "Check the file, or leave it out: views= lists those to read."
        if not len(view):
            source.fail(
                f"it has no patient's chosen tumour sample, only {listing(ids, 3)}. {remedy}"
            )
        # New patients may well be alike. For the others, a few rows nearly always settle it.
        if source.reading.features is None and not (_varies(view.iloc[:8]) or _varies(view)):
            if view.isna().all(axis=None):
                source.fail(f"view {name!r} has no values. {remedy}")
            if len(view) > 2:
                source.fail(
                    f"view {name!r} is constant: all patients have the same values. {remedy}"
                )
        return view

    def records(self, records: Records, only: pd.Index | None) -> Records:
        """Return a table by patient; of ``only`` these patients, if given."""
        rows = self._samples.describe(records.cells.index, records.is_by_patient)
        patient_of = Samples.rows(rows, self._chosen[""], any_sample=True)
        _note_other_outcomes(records, rows["patient"])
        if only is not None:
            if not (found := patient_of.isin(only)).any():
                records.table.fail(_none_in_common(patient_of, only, "the other tables"))
            records.table.note("matched", f"{found.sum()} of {len(only)} patients are in it.")
            patient_of = patient_of[found]
        return records.renamed(patient_of)

    def _respelled(self, ids: pd.Index, source: Source) -> pd.Index:
        return _respelled(ids, self._samples.ids, source)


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


def _matched(
    follow_up: Records | None,
    clinical: list[Records],
    views: dict[str, pd.DataFrame],
    assays: Mapping[str, Assay],
) -> tuple[Records | None, list[Records], dict[str, pd.DataFrame]]:
    """Spell every table's patients as the first does, and refuse a table that shares none."""
    tables = [records for records in (follow_up, *clinical) if records is not None]
    # Largest first: without outcomes, two small assays may overlap only through a third.
    by_size = sorted(views, key=lambda name: -len(views[name]))
    sources = [records.table for records in tables] + [assays[name].source for name in by_size]
    ids = [records.cells.index for records in tables] + [views[name].index for name in by_size]
    for i in range(1, len(ids)):
        ids[i] = _match(ids[i], sources[i], ids[0], sources[0].name)
    tables = [t.renamed(new.to_series(t.cells.index)) for t, new in zip(tables, ids, strict=False)]
    for name, new in zip(by_size, ids[len(tables) :], strict=True):
        views[name].index = new
    return (None, tables, views) if follow_up is None else (tables[0], tables[1:], views)


def _match(ids: pd.Index, source: Source, known: pd.Index, other: str) -> pd.Index:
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


def _respelled(ids: pd.Index, known: Collection[str], source: Source) -> pd.Index:
    new = respelled(ids, known, id_key) if len(known) else ids
    if (changed := new != ids).any():
        example = f"{ids[changed][0]!r} as {new[changed][0]!r}"
        source.note("matched", f"{changed.sum()} ID(s) are respelled, such as {example}.")
    return new


def _none_in_common(ids: Collection[str], known: Collection[str], other: str) -> str:
    return (
        f"it has no patient ID in common with {other}: it has {listing(ids, 2)}, against "
        f"{listing(known, 2)}. Check that they are about the same patients."
    )


def _covariates(
    tables: Sequence[tuple[Records, dict[str, Endpoint]]], endpoint_names: Sequence[str]
) -> pd.DataFrame:
    """Return the clinical view. Of a column that several tables have, the first counts."""
    frames = [pd.DataFrame(index=pd.Index([], dtype=object))]
    for records, endpoints in tables:
        reading = records.table.reading
        choose = baseline_covariates if reading.portal else own_covariates
        frame = choose(records, endpoint_names, endpoints.values())
        frame.columns = respelled(frame.columns, reading.model_features.get(CLINICAL, ()), name_key)
        frames.append(frame)
    frame = pd.concat(frames, axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]
