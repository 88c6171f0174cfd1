"""Which file of a cBioPortal study holds what."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sksurvomics.core.messages import listing
from sksurvomics.io.tables import (
    PathLike,
    Reading,
    is_clutter,
    lines_of,
    stem_and_format,
    text_blocks,
)

PATIENTS, SAMPLES, PANELS = "patients", "samples", "panels"
VIEWS = ("rna", "cnv", "mutation", "methylation", "protein")

_BY_META = {
    "PATIENT_ATTRIBUTES": PATIENTS,
    "SAMPLE_ATTRIBUTES": SAMPLES,
    "GENE_PANEL_MATRIX": PANELS,
    "MRNA_EXPRESSION": "rna",
    "COPY_NUMBER_ALTERATION": "cnv",
    "MUTATION_EXTENDED": "mutation",
    "METHYLATION": "methylation",
    "PROTEIN_LEVEL": "protein",
}
# For downloads that come without their meta files.
_BY_NAME = {
    "clinical_patients?": PATIENTS,
    "clinical(_samples?)?": SAMPLES,
    "gene_(panel_)?matrix": PANELS,
    "(mrna|rna_seq|expression).*": "rna",
    "(log2_?|linear_)?cna(_(discrete|gistic|consensus|rae|long))*": "cnv",
    "mutations(_extended|_mskcc)?": "mutation",
    "methylation.*": "methylation",
    "(rppa|protein).*": "protein",
}
_NEVER = re.compile(r"mirna|(?<!ref_)normals?(_samples)?(_|\.|$)|normal_samples_zscores|outlier")


@dataclass
class Profile:
    """A data file, and what its meta file says."""

    path: Path
    meta: dict[str, str] = field(default_factory=dict)

    def preference(self) -> tuple[bool, bool, int, str]:
        """Sort measured values before z-scores, which saw the whole cohort, then by size."""
        text = f"{self.path.name} {self.meta.get('datatype', '')}".lower()
        continuous_cna = bool(re.search("(log2|linear)_?cna", text))
        return bool(re.search("z-?_?score", text)), continuous_cna, -self.path.stat().st_size, text


class Study:
    """The files of a study folder.

    Attributes
    ----------
    profiles : dict of str to Profile
        The chosen file for each view, and for ``patients``, ``samples`` and ``panels``.
    """

    def __init__(self, folder: Path, reading: Reading, stated: Mapping[str, PathLike]):
        self.folder, self._reading = folder, reading
        files = [
            path for path in sorted(folder.iterdir()) if path.is_file() and not is_clutter(path)
        ]
        metas = [self.fields(path) for path in files if re.search("^meta|_meta", path.name)]
        described = {meta.get("data_filename"): meta for meta in metas}
        offered: dict[str, list[Profile]] = {}
        for path in files:
            profile = Profile(path, described.get(path.name, {}))
            if role := _role(profile):
                offered.setdefault(role, []).append(profile)
            elif path.name.startswith("data_") and "gene_panel" not in path.name:
                reading.note("skipped", path.name, "not one of the views.")
        self.profiles = {
            role: min(found, key=Profile.preference) for role, found in offered.items()
        }
        for view, name in stated.items():
            self.profiles[view] = Profile(folder / name, described.get(str(name), {}))
        for role, found in offered.items():
            for path in sorted({p.path for p in found} - {p.path for p in self.profiles.values()}):
                chosen = self.profiles[role].path.name
                reading.note("skipped", path.name, f"{role} is read from {chosen}; see views=.")
        if not {PATIENTS, SAMPLES} & set(self.profiles):
            raise ValueError(
                f"{folder.name} is not a cBioPortal study: it has no data_clinical_patient.txt or "
                f"data_clinical_sample.txt, only {listing(f.name for f in files) or 'folders'}."
            )

    def fields(self, path: Path) -> dict[str, str]:
        """Return the ``key: value`` lines of a meta file, a case list or a gene panel."""
        pairs = (
            line.partition(":") for line in lines_of(text_blocks(path, self._reading.encoding))
        )
        return {key.strip(): value.strip() for key, _, value in pairs}

    def case_list(self, suffix: str) -> list[str] | None:
        """Return the samples of the case list whose ID ends so, if there is one."""
        for path in sorted(self.folder.glob("case_lists/[!.]*.txt")):
            if (fields := self.fields(path)).get("stable_id", "").endswith(suffix):
                return fields.get("case_list_ids", "").split()
        return None

    def gene_panels(self) -> dict[str, list[str]]:
        """Return the genes of each panel that the study defines."""
        paths = sorted(self.folder.rglob("data_gene_panel_*.txt"))
        panels = [self.fields(path) for path in paths if "matrix" not in path.name]
        return {
            p["stable_id"]: p["gene_list"].split()
            for p in panels
            if {"stable_id", "gene_list"} <= {*p}
        }


def is_study(folder: Path) -> bool:
    """Say whether a folder looks like a cBioPortal study."""
    return any(folder.glob("data_clinical*")) or any(folder.glob("meta_study*"))


def _role(profile: Profile) -> str | None:
    meta, (stem, suffix) = profile.meta, stem_and_format(profile.path)
    if (
        _NEVER.search(f"{stem}_{meta.get('stable_id', '')}".lower())
        or meta.get("datatype") == "SEG"
    ):
        return None
    if meta:
        keys = ("datatype", "generic_assay_type", "genetic_alteration_type")
        return next((_BY_META[meta[key]] for key in keys if meta.get(key) in _BY_META), None)
    if suffix not in (".txt", ".tsv", ".maf"):
        return None
    return next(
        (role for p, role in _BY_NAME.items() if re.fullmatch(f"data_{p}", stem, re.I)), None
    )
