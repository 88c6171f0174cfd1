"""From samples to patients: TCGA barcodes, and the one sample that stands for each patient."""

import re
from collections.abc import Sized

import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.io.tables._table import Table

PRIMARY, OTHER_TUMOUR, UNUSABLE = range(3)
_BARCODE = re.compile(r"TCGA([-._])(\w\w)\1(\w{4})(?:\1(\d\d)(?:[A-Z]?(?:\1.*)?))?", re.I)
# TCGA's times run from the first diagnosis, so a recurrence or a new primary is follow-up.
_TCGA_RANKS = {"01": PRIMARY, "03": PRIMARY, "09": PRIMARY, "06": OTHER_TUMOUR, "07": OTHER_TUMOUR}


def tcga_patient(id_: str) -> str:
    """Return the patient of a TCGA barcode; any other ID is its own patient."""
    match = _BARCODE.fullmatch(id_)
    return f"TCGA-{match[2]}-{match[3]}".upper() if match else id_


def tcga_sample(id_: str) -> str:
    """Return a TCGA barcode up to its sample type; any other ID is its own sample."""
    match = _BARCODE.fullmatch(id_)
    return f"{tcga_patient(id_)}-{match[4]}" if match and match[4] else tcga_patient(id_)


def sample_rank(id_: str, description: str = "") -> int:
    """Rank a sample by its TCGA code, or else by a description such as "Metastasis"."""
    if (match := _BARCODE.fullmatch(id_)) and match[4]:
        return _TCGA_RANKS.get(match[4], UNUSABLE)
    if re.search("normal|control|germline|healthy|non.?tumou?r|benign", description, re.I):
        return UNUSABLE
    later = re.search("metasta|recur|relaps|progress", description, re.I)
    return OTHER_TUMOUR if later else PRIMARY


def choose_samples(samples: pd.DataFrame, table: Table) -> pd.Series:
    """Return one sample for each patient, as a map from sample to patient.

    ``samples`` is indexed by sample ID, with ``patient``, ``rank`` and ``n_views``. The best
    rank wins, then the most views, then the first ID.
    """
    usable = samples[samples["rank"] != UNUSABLE].sort_index()
    usable = usable.sort_values(["rank", "n_views"], ascending=[True, False], kind="stable")
    chosen = usable.drop_duplicates("patient")
    for count, what in (
        (len(samples) - len(usable), "of normal tissue, or taken during follow-up"),
        (len(usable) - len(chosen), "of patients who have a better one"),
    ):
        if count:
            table.note("skipped", f"{count} sample(s) {what}.")
    if count := (chosen["rank"] == OTHER_TUMOUR).sum():
        table.note("matched", f"{count} patient(s) have no primary sample; another tumour is used.")
    return chosen["patient"]


def on_patients(frame: pd.DataFrame, patient_of: pd.Series) -> pd.DataFrame:
    """Keep the chosen samples' rows, indexed by their patients."""
    frame = take_rows(frame, frame.index.isin(patient_of.index).nonzero()[0])
    frame.index = pd.Index(patient_of[frame.index].to_numpy(), dtype=object)
    return frame


def take_rows(frame: pd.DataFrame, positions: Sized) -> pd.DataFrame:
    """Return some rows, without copying the values if they are all the rows."""
    return frame.copy(deep=False) if len(positions) == len(frame) else frame.iloc[positions]


def first_aliquots(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Keep the first of a TCGA sample's aliquots, where cut barcodes have given them one name."""
    ids = frame.index
    later = ids.duplicated() & (ids.map(tcga_sample) != ids.map(tcga_patient))
    if later.any():
        table.note("skipped", f"the later aliquot(s) of {listing(ids[later].unique())}.")
    return take_rows(frame, (~later).nonzero()[0])


def barcodes_to_patients(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Index a table of TCGA samples by patient; leave any other table as it is."""
    if all(tcga_sample(id_) == tcga_patient(id_) for id_ in frame.index):
        return frame
    ids = frame.index
    samples = pd.DataFrame(
        {"patient": ids.map(tcga_patient), "rank": ids.map(sample_rank), "n_views": 1}, ids
    )
    table.note("matched", "TCGA sample barcodes are cut to their patients.")
    frame = on_patients(frame, choose_samples(samples, table))
    if frame.empty:
        table.fail(f"it has no tumour sample, only such as {listing(ids, 2)}.")
    return frame
