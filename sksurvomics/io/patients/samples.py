"""Whose each sample is, and the one sample that stands for each patient."""

import re
from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum

import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.tables import PATIENT_COLUMNS, SAMPLE_COLUMNS, SAMPLE_KIND_COLUMNS
from sksurvomics.io.options import Source
from sksurvomics.io.tables.cells import is_missing
from sksurvomics.io.tables.ids import barcode_parts, barcode_sample
from sksurvomics.io.tables.records import Records


class Kind(IntEnum):
    """Kinds of sample, best first."""

    PRIMARY = 0
    UNSTATED = 1
    METASTASIS = 2
    LATER = 3
    MODEL = 4
    UNUSABLE = 5


# TCGA's and TARGET's times run from the first diagnosis, so a recurrence is follow-up.
_CODES = dict.fromkeys(["01", "03", "09"], Kind.PRIMARY)
_CODES |= dict.fromkeys(["06", "07"], Kind.METASTASIS)
_NORMAL = re.compile(
    r"(?<!ab)(?<!cally )normal(?![ -]?(like|karyo|cyto|ised|ized))|control|germline|healthy|benign"
    r"|^nt?$|adjacent|\bnat\b|(non|para|peri).?(tumou?r|cancer|carcinoma|malignan|neoplas)"
)
_MODEL = re.compile(r"cell.?line|xenograft|\bpdx\b|organoid|cancer model|cultur")
_PAIRED = re.compile("(paired|matched) (with|to).*")
_NEGATED = re.compile(r"\b(no|non|not|without)[ -]\w+")
_TUMOURS = {
    Kind.LATER: "recur|relaps|progress|(new|second) primary|post.?(treat|therap|neo|chemo)|cf.?dna",
    Kind.METASTASIS: r"metasta|\bmets?\b",
    Kind.PRIMARY: "primary|diagnos|pre.?treat|baseline",
}
# Xena's '_PATIENT' comes first. In its GDC tables, 'submitter_id' is the name and 'case_id' a UUID.
_PATIENT_COLUMNS = (
    *("_PATIENT", "bcr_patient_barcode", "case_submitter_id", "submitter_id"),
    *(name for name in PATIENT_COLUMNS if name != "case"),
    *("individual", "donor", "donor_id", "patient_no", "patient_number", "patient_code"),
    *("patient_identifier", "patient_name", "pid", "mrn"),
)


def kind_of(description: str) -> Kind:
    """Return the kind of sample that words such as "Metastasis" describe."""
    text = _PAIRED.sub("", description.lower().replace("_", " "))
    if _MODEL.search(text):
        return Kind.MODEL
    if _NORMAL.search(text):
        return Kind.UNUSABLE
    # The first word decides: 'primary tumour, later metastatic' is a primary.
    found = [
        (match.start(), kind)
        for kind, words in _TUMOURS.items()
        if (match := re.search(words, _NEGATED.sub("", text)))
    ]
    return min(found)[1] if found else Kind.UNSTATED


def _patient_column(records: Records) -> str | None:
    """Return the column that names each row's patient, in a table whose rows are samples."""
    if records.is_by_patient or not (column := records.find(*_PATIENT_COLUMNS)):
        return None
    # A column of two values, such as patient: yes or no, names nobody.
    return column if records.column(column).nunique() > 2 or len(records.cells) <= 8 else None


def _filled(cells: pd.Series, ids: pd.Series) -> pd.Series:
    return cells.mask(cells.map(is_missing).astype(bool), ids)


class Samples:
    """What barcodes and the tables say about samples. An ID that is no sample is a patient."""

    def __init__(self, tables: Iterable[Records] = ()):
        self._patients: dict[str, str] = {}
        self._kinds: dict[str, Kind] = {}
        self._seen: dict[str, None] = {}  # the patients, in order
        self._normal: set[str] = set()
        for records in tables:
            self.learn(records)

    def learn(self, records: Records) -> None:
        """Take in a table's samples, with their patients and kinds."""
        ids, own = records.cells.index.to_series(), not records.table.reading.portal
        samples = patients = ids
        if column := _patient_column(records):
            patients = _filled(records.column(column), ids)
            # Users keep their own IDs, unless a patient has several or goes by the other name.
            if own and patients.is_unique and self._seen.keys().isdisjoint(patients):
                patients = ids
        elif records.id_name not in SAMPLE_COLUMNS and (column := records.find(*SAMPLE_COLUMNS)):
            cells = _filled(records.column(column), ids)
            # Numbered samples must not be taken for the patients with those numbers.
            if cells.is_unique and not cells[cells != ids].isin(ids).any():
                samples = cells
        self._seen |= dict.fromkeys(patients)
        # One of a patient's samples may go by the patient's own ID.
        named = (samples != patients) | patients.duplicated(keep=False)
        pairs = dict(zip(samples[named], patients[named], strict=True))
        clashes = [s for s, patient in pairs.items() if self._patients.get(s, patient) != patient]
        if clashes := [sample for sample in clashes if not barcode_parts(sample)[1]]:
            records.table.fail(
                f"another table gives the sample {listing(clashes, 100)} to another patient. "
                "Correct one of them."
            )
        self._patients |= pairs
        for sample, kind in zip(samples, self._described(records), strict=False):
            if records.is_by_patient and samples is ids:
                # There is no sample to choose. But users' 'patients' may include normal tissue.
                self._normal |= {sample} if own and kind == Kind.UNUSABLE else set()
            elif kind != Kind.UNSTATED:
                self._kinds[sample] = max(kind, self._kinds.get(sample, kind))

    @staticmethod
    def _described(records: Records) -> list[Kind]:
        """Return the kind of each row's sample, if the table has a column for it."""
        columns = {records.find(name) for name in SAMPLE_KIND_COLUMNS} - {None}
        described = [records.column(str(column)) for column in columns]
        by_column = [cells.map({c: kind_of(c) for c in cells.unique()}) for cells in described]
        # Where every sample is 'normal', as blood may be, that is the tissue under study.
        by_column = [kinds for kinds in by_column if (kinds != Kind.UNUSABLE).any()]
        return [
            max((k for k in row if k != Kind.UNSTATED), default=Kind.UNSTATED)
            for row in zip(*by_column, strict=True)
        ]

    @property
    def ids(self) -> list[str]:
        """Every sample that a table gives to a patient, and every patient."""
        return [*self._patients, *self._seen]

    def describe(self, labels: Iterable[str], by_patient: bool = False) -> pd.DataFrame:
        """Return each ID's ``patient``, ``sample`` and ``kind``. A patient's ID is no sample.

        ``by_patient`` says that an ID which is both a patient's and a sample's means the patient.
        """
        ids = pd.Index(labels, dtype=object)
        rows = [self._describe(id_, by_patient) for id_ in ids]
        return pd.DataFrame(rows, ids, ["patient", "sample", "kind"], dtype=object)

    def _describe(self, id_: str, by_patient: bool) -> tuple[str, str, Kind]:
        patient, code = barcode_parts(id_)
        if code:
            return patient, barcode_sample(id_), _CODES.get(code, Kind.UNUSABLE)
        if id_ in self._normal:
            return id_, id_, Kind.UNUSABLE
        if by_patient and id_ in self._seen:
            return patient, "", Kind.UNSTATED
        sample = id_ if id_ in self._patients or id_ in self._kinds else ""
        patient = barcode_parts(self._patients.get(id_, patient))[0]
        return patient, sample, self._kinds.get(id_, Kind.UNSTATED)

    def ambiguous(self, ids: pd.Index) -> bool:
        """Say whether a table's IDs could all be patients, or all be other patients' samples."""
        are_both = all(id_ in self._patients and id_ in self._seen for id_ in ids)
        return are_both and any(self._patients[id_] != id_ for id_ in ids)

    def choose(
        self, assays: Mapping[str, pd.DataFrame], source: Source, listed: Collection[str] = ()
    ) -> dict[str, pd.Series]:
        """Return each patient's sample for each assay, whose rows are given described.

        The best kind wins, then the most assays, then the first ID. ``listed`` samples may win
        without any assay. Under the key "", the choice is that of the tables about patients.
        """
        tables = [self.describe(listed).assign(assays=0)]
        tables += [rows.drop_duplicates("sample").assign(assays=1) for rows in assays.values()]
        samples = pd.concat([table[table["sample"] != ""] for table in tables]).groupby("sample")
        samples = samples.agg({"patient": "first", "kind": "first", "assays": "sum"})
        usable = samples[samples["kind"] != Kind.UNUSABLE]
        usable = usable.sort_values(["kind", "assays", "sample"], ascending=[True, False, True])
        chosen = dict.fromkeys(["", *assays], usable.drop_duplicates("patient"))
        best_kind = usable.groupby("patient")["kind"].transform("first").clip(lower=Kind.UNSTATED)
        for name, rows in assays.items():
            # An assay that shares no sample with another has its own IDs for the same tumours.
            own = usable.index.isin(rows["sample"])
            if len(assays) > 1 and (usable["assays"][own] == 1).all():
                as_good = usable["kind"] <= best_kind
                chosen[name] = usable[own & as_good].drop_duplicates("patient")
        _note_choice(samples, pd.concat(chosen.values()), source)
        return {
            name: pd.Series(rows.index, rows["patient"].to_numpy(), dtype=object)
            for name, rows in chosen.items()
        }

    @staticmethod
    def rows(described: pd.DataFrame, chosen: pd.Series, *, any_sample: bool = False) -> pd.Series:
        """Map the one row that stands for each patient to that patient, in the table's order.

        That is the chosen sample's first vial, or else the patient's own row. With
        ``any_sample``, another sample's row will do, as it does for a patient's age.
        """
        rows, ids = described.copy(), described.index
        if (rows["patient"] == ids).all() and (rows["sample"] == "").all():
            return rows["patient"]
        rows["other"] = rows["sample"] != rows["patient"].map(chosen)
        if any_sample:
            usable = (rows["kind"] != Kind.UNUSABLE) | rows["patient"].isin(chosen.index)
        else:
            usable = ~rows["other"] | (rows["sample"] == "")
        best = rows[usable].sort_index().sort_values(["other", "kind"], kind="stable")
        return rows["patient"][ids.isin(best.drop_duplicates("patient").index)]


def _note_choice(samples: pd.DataFrame, chosen: pd.DataFrame, source: Source) -> None:
    rest = samples[~samples.index.isin(chosen.index)]
    unusable, spare = rest[rest["kind"] == Kind.UNUSABLE], rest[rest["kind"] != Kind.UNUSABLE]
    # Users may not expect their own table to lose rows, unless it is one of barcodes.
    is_routine = bool(source.reading.portal) or all(barcode_parts(s)[1] for s in samples.index)
    unstated = chosen["patient"][chosen["kind"] == Kind.UNSTATED]
    is_guess = spare["patient"][spare["kind"] == Kind.UNSTATED].isin(unstated).any()
    for left_out, what, quiet in (
        (unusable, "of normal tissue, or taken during follow-up", is_routine),
        (spare, "of patients who have several", is_routine and not is_guess),
    ):
        if len(left_out):
            text = f"left out {len(left_out)} sample(s) {what}: {listing(left_out.index, 3)}."
            source.note("skipped" if quiet else "dropped", text)
    if count := chosen["patient"][chosen["kind"] > Kind.UNSTATED].nunique():
        source.note("matched", f"{count} patient(s) have no primary tumour; another is used.")
